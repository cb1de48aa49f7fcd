//! Whether a model is right as often as it says, and the temperature that makes it so (Guo et al., 2017).

use serde::Serialize;

use crate::metrics::Predictions;

/// A fitted temperature lies between this and its reciprocal.
const HOTTEST: f32 = 20.0;

/// Each halves the step in the temperature's logarithm, which ends under 10⁻³.
const HALVINGS: usize = 12;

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
    /// The temperature with the lowest Brier score on these items, which the model must not have trained on.
    /// Give it to [`Classifier::with_temperature`](crate::Classifier::with_temperature).
    ///
    /// Unlike cross-entropy, that score is bounded, so a few wrong labels cannot make a model timid. The targets
    /// are softened by one imagined mistake, as in Platt's scaling: a small set with no mistakes would otherwise
    /// drive the temperature to zero, and every confidence to 1.
    pub fn fit_temperature(&self) -> f32 {
        let Choices { logits, right, width } = self.choices();
        let doubt = 1.0 / (right.len() + 2) as f64;
        let target = |is_right: bool| if is_right { 1.0 - doubt } else { doubt / (width - 1) as f64 };
        let scored = |logarithm: f32| {
            let gaps = logits.chunks(width).zip(&right).flat_map(|(logits, &right)| {
                let shares = softmax(logits, logarithm.exp()).enumerate();
                shares.map(move |(option, share)| f64::from(share) - target(option == right))
            });
            (logarithm, gaps.map(|gap| gap * gap).sum::<f64>())
        };
        let (mut best, mut step) = (scored(0.0), HOTTEST.ln());
        for _ in 0..HALVINGS {
            step /= 2.0;
            let tries = [best, scored(best.0 - step), scored(best.0 + step)];
            best = tries.into_iter().min_by(|first, second| first.1.total_cmp(&second.1)).unwrap_or(best);
        }
        best.0.exp()
    }

    /// The probabilities that the same logits give when they are divided by `temperature`.
    ///
    /// # Panics
    /// Unless it is above 0.
    #[track_caller]
    pub fn at_temperature(&self, temperature: f32) -> Self {
        assert!(temperature > 0.0, "a temperature must be above 0, not {temperature}");
        let Choices { logits, width, .. } = self.choices();
        let shares = logits.chunks(width).flat_map(|logits| softmax(logits, temperature));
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

    /// What one item's logits were. In single-label data, they are known only up to a constant.
    pub(super) fn logits(&self, item: usize) -> Vec<f32> {
        let logit = |&probability: &f32| {
            // A probability that has rounded to 1 left this much for the other answer, at most.
            let rest = if self.is_multi_label() { (1.0 - probability).max(f32::EPSILON / 4.0) } else { 1.0 };
            (probability.max(f32::MIN_POSITIVE) / rest).ln()
        };
        self.probabilities(item).iter().map(logit).collect()
    }

    fn choices(&self) -> Choices {
        let (mut logits, mut right) = (Vec::new(), Vec::new());
        for item in 0..self.items() {
            if self.is_multi_label() {
                logits.extend(self.logits(item).into_iter().flat_map(|yes| [yes, 0.0]));
                right.extend((0..self.classes()).map(|class| usize::from(!self.has(item, class))));
            } else {
                logits.extend(self.logits(item));
                right.extend(self.actual(item));
            }
        }
        Choices { logits, right, width: if self.is_multi_label() { 2 } else { self.classes() } }
    }
}

/// Each choice that a model made: among the classes or, in multi-label data, between yes and no.
struct Choices {
    /// `[choices, width]`.
    logits: Vec<f32>,
    right: Vec<usize>,
    width: usize,
}

/// The probabilities that `logits` stand for at `temperature`.
fn softmax(logits: &[f32], temperature: f32) -> impl Iterator<Item = f32> + use<> {
    let highest = logits.iter().copied().fold(f32::MIN, f32::max);
    let powers = Vec::from_iter(logits.iter().map(|logit| ((logit - highest) / temperature).exp()));
    let sum: f32 = powers.iter().sum();
    powers.into_iter().map(move |power| power / sum)
}
