//! Multi-head self-attention.

use tapetum_tensor::Tensor;

use super::Linear;
use crate::nn::{Mode, Module, Named, Parameters, Parts, PartsMut};

/// Lets each token of `[batch, tokens, width]` gather from all tokens of its item. The weights are timm's:
/// `qkv` and `proj`.
///
/// ```
/// # use tapetum_nn::nn::{Mode, Module, SelfAttention};
/// # use tapetum_tensor::Tensor;
/// let attention = SelfAttention::new(64, 4);
/// assert_eq!(attention.forward(&Tensor::zeros(&[8, 17, 64]), Mode::Eval).shape(), [8, 17, 64]);
/// assert_eq!(attention.trainable(), ["qkv.weight", "qkv.bias", "proj.weight", "proj.bias"]);
/// ```
#[derive(Clone, Debug, Module)]
#[module(settings = Self::settings)]
pub struct SelfAttention {
    #[module(flatten)]
    inputs: Inputs,
    #[module(flatten)]
    output: Named<Linear>,
    heads: usize,
    dropout: f32,
}

/// The layers that make queries, keys and values: one for all three, or one each.
#[derive(Clone, Debug)]
struct Inputs(Vec<Named<Linear>>);

impl Parameters for Inputs {
    fn parts(&self) -> Parts<'_> {
        Parts::Children(self.0.iter().map(|layer| ("".into(), layer as _)).collect())
    }

    fn parts_mut(&mut self) -> PartsMut<'_> {
        PartsMut::Children(self.0.iter_mut().map(|layer| ("".into(), layer as _)).collect())
    }
}

impl SelfAttention {
    /// Attention with biases, whose `heads` share the `width` evenly.
    #[track_caller]
    pub fn new(width: usize, heads: usize) -> Self {
        Self::with_names(width, heads, &["qkv"], "proj")
    }

    /// `inputs` names one layer, or three.
    #[track_caller]
    pub(crate) fn with_names(width: usize, heads: usize, inputs: &[&str], output: &str) -> Self {
        assert!(width.is_multiple_of(heads), "{heads} heads do not divide a width of {width}");
        let layer = |name: &str, outputs| Named::new(name, Linear::transformer(width, outputs));
        Self {
            inputs: Inputs(inputs.iter().map(|name| layer(name, 3 * width / inputs.len())).collect()),
            output: layer(output, width),
            heads,
            dropout: 0.0,
        }
    }

    /// Leaves out the biases of queries, keys and values.
    pub fn no_bias(mut self) -> Self {
        self.inputs.0.iter_mut().for_each(|layer| layer.bias = None);
        self
    }

    /// Sets the chance that one weight of the attention is zeroed in training.
    pub fn dropout(self, dropout: f32) -> Self {
        Self { dropout, ..self }
    }

    /// What the tokens in `askers` gather from `tokens`.
    #[track_caller]
    pub(crate) fn attend(&self, askers: &Tensor, tokens: &Tensor, mode: Mode) -> Tensor {
        let width = self.output.inputs();
        let project = |part: usize, tokens: &Tensor| match &self.inputs.0[..] {
            // Cutting the weight costs less than cutting the result and padding its gradient.
            [all] => all.forward_part(tokens, part * width..(part + 1) * width),
            each => each[part].forward(tokens, mode),
        };
        let dropout = if mode == Mode::Train { self.dropout } else { 0.0 };
        let mixed =
            project(0, askers).attention(&project(1, tokens), &project(2, tokens), self.heads, dropout);
        self.output.forward(&mixed, mode)
    }

    fn settings(&self) -> String {
        format!("{} heads", self.heads)
    }
}

impl Module for SelfAttention {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        self.attend(input, input, mode)
    }
}
