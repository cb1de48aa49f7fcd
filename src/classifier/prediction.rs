//! A model's answer for one image.

use serde::Serialize;

use super::Classifier;
use crate::HeatMap;
use crate::metrics::{chosen_classes, confidence};

/// A model's answer for one image. The fields after `probabilities` are filled as
/// [`PredictOptions`](super::PredictOptions) ask.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Prediction {
    /// The likeliest class or, from a multi-label model, all above one half, joined by its separator.
    pub label: String,
    /// The numbers of those classes.
    #[serde(skip)]
    pub classes: Vec<usize>,
    /// The model's probability that the whole label is right.
    pub confidence: f32,
    /// The probability of each class.
    pub probabilities: Vec<f32>,
    /// Whether the confidence is under the threshold. If so, the label is only the best guess.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub abstained: Option<bool>,
    /// The likeliest classes, the likeliest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub top: Vec<Candidate>,
    /// The features that the model's last layer takes, which lie close together for images that it finds alike.
    /// If that layer is a convolution, they are averaged over the image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub embedding: Option<Vec<f32>>,
    /// Where the model found its evidence for the likeliest class.
    #[serde(skip)]
    pub heat_map: Option<HeatMap>,
}

/// One of the likeliest classes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// Its name.
    pub label: String,
    /// Its probability.
    pub probability: f32,
}

impl Classifier {
    /// All that follows from an image's probabilities.
    pub(super) fn prediction(&self, probabilities: &[f32]) -> Prediction {
        let classes = chosen_classes(probabilities, self.description.is_multi_label);
        let confidence = confidence(probabilities, self.description.is_multi_label);
        let names: Vec<&str> = classes.iter().map(|&class| self.classes()[class].as_str()).collect();
        Prediction {
            label: names.join(&self.description.label_separator.to_string()),
            classes,
            confidence,
            probabilities: probabilities.to_vec(),
            abstained: self.options.threshold.map(|threshold| confidence < threshold),
            top: self.candidates(probabilities),
            embedding: None,
            heat_map: None,
        }
    }

    fn candidates(&self, probabilities: &[f32]) -> Vec<Candidate> {
        if self.options.top_k == 0 {
            return Vec::new();
        }
        let mut ranked: Vec<_> = self.classes().names().iter().zip(probabilities).collect();
        ranked.sort_by(|first, second| second.1.total_cmp(first.1));
        let best = ranked.into_iter().take(self.options.top_k);
        best.map(|(label, &probability)| Candidate { label: label.clone(), probability }).collect()
    }
}
