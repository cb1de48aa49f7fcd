//! Whether a model is right as often as it says, and the temperature that makes it so (Guo et al., 2017).

use serde::Serialize;

use crate::metrics::Predictions;

/// A fitted temperature lies between this and its reciprocal.
const HOTTEST: f64 = 20.0;

/// Each halves the range of the temperature's logarithm, which ends under 10⁻⁴.
const HALVINGS: usize = 16;

const BINS: usize = 10;

/// How often answers of each confidence were right. In multi-label data, each yes or no is an answer.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Reliability {
    /// The expected calibration error: the mean gap between a bin's confidence and its accuracy, over all answers.
    pub error: f64,
    /// Those of the ten equal ranges of confidence that hold answers, in rising order.
    pub bins: Vec<ConfidenceBin>,
}

/// The answers in one range of confidence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ConfidenceBin {
    /// Their number.
    pub answers: usize,
    /// Their mean confidence.
    pub confidence: f64,
    /// The share that was right.
    pub accuracy: f64,
}

impl Predictions {
    /// The temperature with the lowest cross-entropy on these items, which the model must not have trained on.
    /// Give it to [`Classifier::with_temperature`](crate::Classifier::with_temperature).
    ///
    /// The targets are softened by one imagined mistake, as in Platt's scaling. A small set with no mistakes
    /// would otherwise drive the temperature to zero, and every confidence to 1.
    pub fn fit_temperature(&self) -> f32 {
        let choices = self.choices();
        let width = choices.width;
        let doubt = 1.0 / (choices.right.len() + 2) as f64;
        let target_score = |(scores, &right): (&[f32], &usize)| {
            let (own, all) =
                (f64::from(scores[right]), scores.iter().map(|&score| f64::from(score)).sum::<f64>());
            (1.0 - doubt) * own + doubt * (all - own) / (width - 1).max(1) as f64
        };
        let target: f64 = choices.scores.chunks(width).zip(&choices.right).map(target_score).sum();
        // The loss is convex in 1 / temperature, and its slope is the expected score less the targets'.
        let is_too_sharp = |temperature: f64| {
            let expected = |scores: &[f32]| {
                let shares = softmax(scores, temperature as f32);
                shares.zip(scores).map(|(share, score)| f64::from(share * score)).sum::<f64>()
            };
            choices.scores.chunks(width).map(expected).sum::<f64>() > target
        };
        let (mut low, mut high) = (1.0 / HOTTEST, HOTTEST);
        for _ in 0..HALVINGS {
            let middle = (low * high).sqrt();
            *(if is_too_sharp(middle) { &mut low } else { &mut high }) = middle;
        }
        (low * high).sqrt() as f32
    }

    /// The probabilities that the same logits give when they are divided by `temperature`.
    ///
    /// # Panics
    /// Unless it is above 0.
    #[track_caller]
    pub fn at_temperature(&self, temperature: f32) -> Self {
        assert!(temperature > 0.0, "a temperature must be above 0, not {temperature}");
        let Choices { scores, width, .. } = self.choices();
        let shares = scores.chunks(width).flat_map(|scores| softmax(scores, temperature));
        let probabilities = shares.step_by(if self.is_multi_label() { 2 } else { 1 }).collect();
        Self::new(probabilities, self.targets().clone(), self.classes()).expect("the sizes are the same")
    }

    /// The data of a reliability diagram.
    pub fn reliability(&self) -> Reliability {
        let mut sums = [ConfidenceBin::default(); BINS];
        let mut count = |confidence: f32, is_right: bool| {
            let bin = &mut sums[((confidence * BINS as f32) as usize).min(BINS - 1)];
            bin.answers += 1;
            bin.confidence += f64::from(confidence);
            bin.accuracy += f64::from(is_right);
        };
        for item in 0..self.items() {
            let (probabilities, chosen) = (self.probabilities(item), self.chosen(item));
            if self.is_multi_label() {
                for (class, &probability) in probabilities.iter().enumerate() {
                    count(
                        probability.max(1.0 - probability),
                        chosen.contains(&class) == self.has(item, class),
                    );
                }
            } else {
                count(probabilities[chosen[0]], self.has(item, chosen[0]));
            }
        }
        let answers: usize = sums.iter().map(|bin| bin.answers).sum();
        let mean = |ConfidenceBin { answers, confidence, accuracy }| ConfidenceBin {
            answers,
            confidence: confidence / answers as f64,
            accuracy: accuracy / answers as f64,
        };
        Reliability {
            error: sums.iter().map(|bin| (bin.confidence - bin.accuracy).abs()).sum::<f64>() / answers as f64,
            bins: sums.into_iter().filter(|bin| bin.answers > 0).map(mean).collect(),
        }
    }

    fn choices(&self) -> Choices {
        let score = |probability: f32| probability.max(f32::MIN_POSITIVE).ln();
        let (mut scores, mut right) = (Vec::new(), Vec::new());
        for item in 0..self.items() {
            if self.is_multi_label() {
                for (class, &yes) in self.probabilities(item).iter().enumerate() {
                    // A probability that has rounded to 1 left this much for the other answer, at most.
                    scores.extend([yes, (1.0 - yes).max(f32::EPSILON / 4.0)].map(score));
                    right.push(usize::from(!self.has(item, class)));
                }
            } else {
                scores.extend(self.probabilities(item).iter().copied().map(score));
                right.extend(self.actual(item));
            }
        }
        Choices { scores, right, width: if self.is_multi_label() { 2 } else { self.classes() } }
    }
}

/// Each choice that a model made: among the classes or, in multi-label data, between yes and no.
struct Choices {
    /// `[choices, width]` logarithms of probabilities, which are the logits less a constant.
    scores: Vec<f32>,
    right: Vec<usize>,
    width: usize,
}

/// The probabilities that `scores` stand for at `temperature`.
pub(super) fn softmax(scores: &[f32], temperature: f32) -> impl Iterator<Item = f32> + use<> {
    let highest = scores.iter().copied().fold(f32::MIN, f32::max);
    let powers = Vec::from_iter(scores.iter().map(|score| ((score - highest) / temperature).exp()));
    let sum: f32 = powers.iter().sum();
    powers.into_iter().map(move |power| power / sum)
}
