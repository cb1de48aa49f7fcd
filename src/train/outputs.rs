//! A model's outputs for a whole set, gathered on the host.

use super::Loss;
use crate::data::{LabelKind, Targets};
use crate::error::require;
use crate::metrics::Predictions;
use crate::nn::Weights;
use crate::{DataType, Result, Tensor, no_grad};

const LOGITS: &str = "logits";
const LABELS: &str = "labels";

/// How a model does on a set.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Validation {
    /// The loss of the whole set, which does not depend on its batches.
    pub loss: f64,
    /// The answers, in the set's order.
    pub predictions: Predictions,
}

pub(crate) struct Outputs {
    kind: LabelKind,
    logits: Vec<f32>,
    labels: Vec<f32>,
}

impl Outputs {
    pub fn new(kind: LabelKind) -> Self {
        Self { kind, logits: Vec::new(), labels: Vec::new() }
    }

    pub fn items(&self) -> usize {
        self.logits.len() / self.kind.classes
    }

    pub fn push(&mut self, logits: &Tensor, labels: &Tensor) -> Result<()> {
        Tensor::evaluate([logits, labels])?;
        self.logits.extend(logits.to_vec()?);
        self.labels.extend(labels.to_vec()?);
        Ok(())
    }

    /// All so far, for a checkpoint.
    pub fn tensors(&self) -> Weights {
        let filled =
            [(LOGITS, &self.logits), (LABELS, &self.labels)].into_iter().filter(|_| self.items() > 0);
        filled.map(|(name, values)| (name.into(), Tensor::new(values, &[values.len()]))).collect()
    }

    /// Adds what [`tensors`](Self::tensors) gave.
    pub fn push_tensors(&mut self, tensors: &Weights) -> Result<()> {
        let both = tensors.get(LOGITS).zip(tensors.get(LABELS));
        both.map_or(Ok(()), |(logits, labels)| self.push(logits, labels))
    }

    pub fn predictions(&self) -> Result<Predictions> {
        let targets = if self.kind.is_multi_label {
            Targets::Multiple(self.labels.iter().map(|&mark| u8::from(mark > 0.5)).collect())
        } else {
            Targets::Single(self.labels.iter().map(|&label| label as u32).collect())
        };
        Predictions::new(self.kind.probabilities(&self.logits()?).to_vec()?, targets, self.kind.classes)
    }

    pub fn validation(&self, loss: &dyn Loss) -> Result<Validation> {
        let (predictions, logits) = (self.predictions()?, self.logits()?);
        let labels = if self.kind.is_multi_label {
            Tensor::new(&self.labels, logits.shape())
        } else {
            Tensor::new(&self.labels, &[self.items()]).cast(DataType::Integer)
        };
        Ok(Validation { loss: no_grad(|| loss.loss(&logits, &labels)).item()?.into(), predictions })
    }

    fn logits(&self) -> Result<Tensor> {
        require(self.items() > 0, || "the set has no batches to score; give it some items".into())?;
        Ok(Tensor::new(&self.logits, &[self.items(), self.kind.classes]))
    }
}
