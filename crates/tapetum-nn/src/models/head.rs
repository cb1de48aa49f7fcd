//! A body under a new head.

use tapetum_tensor::Tensor;

use crate::nn::{
    BatchNorm, ConcatPool2d, Dropout, Flatten, GlobalPool, Groups, Init, Linear, Mode, Module, Relu,
    Sequential, boxed, sequential,
};

/// A body that finds features, and a head that classifies them.
///
/// Its [groups](Module::groups) are the body's and then the head, so [`freeze`](Module::freeze)
/// leaves only the head to train.
#[derive(Clone, Debug, Module)]
pub struct BodyAndHead {
    /// From images to features.
    pub body: Box<dyn Module>,
    /// From features to logits.
    pub head: Box<dyn Module>,
}

impl BodyAndHead {
    /// Joins the two.
    pub fn new(body: impl Module, head: impl Module) -> Self {
        Self { body: boxed(body), head: boxed(head) }
    }
}

impl Module for BodyAndHead {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        self.head.forward(&self.body.forward(input, mode), mode)
    }

    fn groups(&self) -> Groups {
        self.body.groups().under("body").then("head")
    }
}

/// fastai's head for a feature map of `features` channels: a maximum and a mean pool, then two
/// linear layers, each after a batch norm and dropout. The layers have fastai's numbers.
#[track_caller]
pub fn fastai_head(features: usize, classes: usize) -> Sequential {
    const HIDDEN: usize = 512;
    sequential![
        ConcatPool2d,
        Flatten,
        BatchNorm::fastai(2 * features),
        Dropout::new(0.25),
        Linear::new(2 * features, HIDDEN).no_bias().init(Init::KaimingNormal),
        Relu,
        BatchNorm::fastai(HIDDEN),
        Dropout::new(0.5),
        Linear::new(HIDDEN, classes).no_bias().init(Init::KaimingNormal),
    ]
}

/// The plain head for any body that gives `features`: a [`GlobalPool`] and one linear layer.
#[track_caller]
pub fn linear_head(features: usize, classes: usize) -> Sequential {
    sequential![GlobalPool, Linear::new(features, classes)]
}

/// A linear layer that starts with no opinion, so that its first gradients do not disturb the body.
#[track_caller]
pub(super) fn blank_linear(features: usize, classes: usize) -> Linear {
    Linear::new(features, classes).init(Init::Constant(0.0)).init_bias(Init::Constant(0.0))
}
