//! What a learner minimises.

use crate::Tensor;
use crate::nn::{BinaryCrossEntropy, CrossEntropy};

/// A number to minimise. Any function of outputs and labels is one.
pub trait Loss {
    /// The mean loss of some items. In validation they are the whole set at once.
    ///
    /// `outputs` are `[items, classes]`. `labels` are `[items]` integers, or `[items, classes]` floats if the data is
    /// multi-label or a batch has been blended by [`MixUp`](super::MixUp) or [`CutMix`](super::CutMix).
    fn loss(&self, outputs: &Tensor, labels: &Tensor) -> Tensor;

    /// Its name in a summary.
    fn name(&self) -> &'static str {
        super::learner::short_name::<Self>()
    }
}

impl<Function: Fn(&Tensor, &Tensor) -> Tensor> Loss for Function {
    fn loss(&self, outputs: &Tensor, labels: &Tensor) -> Tensor {
        self(outputs, labels)
    }
}

impl Loss for CrossEntropy {
    fn loss(&self, outputs: &Tensor, labels: &Tensor) -> Tensor {
        CrossEntropy::loss(self, outputs, labels)
    }
}

impl Loss for BinaryCrossEntropy {
    fn loss(&self, outputs: &Tensor, labels: &Tensor) -> Tensor {
        BinaryCrossEntropy::loss(self, outputs, labels)
    }
}
