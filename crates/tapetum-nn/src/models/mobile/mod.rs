//! Networks of inverted residual blocks, as timm builds and names them.

mod block;
mod efficientnet;
mod mobilenet;

use block::{Activation, BlockPlan, ConvNorm, InvertedResidual, round_channels};
pub use efficientnet::{EfficientNet, EfficientNetLayout};
pub use mobilenet::{MobileNetV3, MobileNetV3Layout};
use tapetum_tensor::Tensor;

use super::Regularization;
use crate::nn::{Conv2d, Groups, Init, Linear, Mode, Module};

/// The stem and the stages, which both families start with.
#[derive(Clone, Debug, Module)]
struct Trunk {
    #[module(flatten)]
    stem: ConvNorm,
    blocks: Vec<Vec<InvertedResidual>>,
    outputs: usize,
}

impl Trunk {
    /// A stem from the image's `channels` to `width`, and no stage yet.
    fn new(channels: usize, width: usize, activation: Activation) -> Self {
        let stem = ConvNorm::new(
            ["conv_stem", "bn1"],
            Conv2d::new(channels, width, 3).stride(2).padding(1),
            activation,
        );
        Self { outputs: stem.outputs(), stem, blocks: Vec::new() }
    }

    /// Adds a stage, with its blocks' outputs scaled by `widening`. Only its first block has a stride.
    fn push(&mut self, plans: impl Iterator<Item = BlockPlan>, widening: f64) {
        let block = |(position, plan): (usize, BlockPlan)| {
            let outputs = round_channels(plan.outputs as f64 * widening);
            let stride = if position == 0 { plan.stride } else { 1 };
            InvertedResidual::new(
                std::mem::replace(&mut self.outputs, outputs),
                BlockPlan { stride, outputs, ..plan },
            )
        };
        let stage = plans.enumerate().map(block).collect();
        self.blocks.push(stage);
    }

    /// timm counts `later` blocks too, and stops one step short of the full rate.
    fn regularize(&mut self, rates: Regularization, later: usize) {
        let blocks = Vec::from_iter(self.blocks.iter_mut().flatten());
        for (layer, block) in rates.drop_paths(blocks.len() + later + 1).zip(blocks) {
            block.drop_path = block.drop_path.and(Some(layer));
        }
    }

    fn groups(classifier: &Option<Linear>) -> Groups {
        Groups::split_before(["blocks.3"].into_iter().chain(classifier.as_ref().map(|_| "classifier")))
    }
}

impl Module for Trunk {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        self.blocks.forward(&self.stem.forward(input, mode), mode)
    }
}

#[track_caller]
fn classifier(features: usize, classes: usize) -> Option<Linear> {
    let bound = (classes as f32).sqrt().recip();
    Some(Linear::new(features, classes).init(Init::Uniform(bound)).init_bias(Init::Constant(0.0)))
}
