//! The vision transformer (Dosovitskiy et al., 2021) and DINOv2 (Oquab et al., 2024).

mod block;
mod layout;
mod positions;

use block::{Block, Wanted};
pub use layout::{VitDialect, VitLayout};
use tapetum_tensor::Tensor;

use super::Regularization;
use crate::nn::tree::join;
use crate::nn::{Conv2d, DropPath, Dropout, Groups, Init, LayerNorm, Linear, Mode, Module, Named, Parameter};

/// A vision transformer, whose features are its class token.
///
/// It takes images of any size, and resamples its position embeddings to their grid of patches. As in
/// transformers, rows and columns past the last whole patch are not seen;
/// [`Architecture::check_size`](super::Architecture::check_size) refuses such sizes.
///
/// Its [groups](Module::groups) are the embeddings with half of the blocks, the rest of the body, and the
/// classifier.
///
/// ```
/// # use tapetum_nn::models::{VisionTransformer, VitLayout};
/// # use tapetum_nn::nn::{Mode, Module};
/// # use tapetum_tensor::Tensor;
/// let model = VisionTransformer::body(VitLayout::TINY, 3);
/// let images = Tensor::zeros(&[2, 3, 64, 96]);
/// assert_eq!(model.forward(&images, Mode::Eval).shape(), [2, 192]);
/// assert_eq!(model.tokens(&images, Mode::Eval).shape(), [2, 1 + 4 * 6, 192]);
/// ```
#[derive(Clone, Debug, Module)]
pub struct VisionTransformer {
    #[module(flatten)]
    class_token: Named<Parameter>,
    /// The class token's, then each patch's, row by row.
    #[module(flatten)]
    positions: Named<Parameter>,
    #[module(flatten)]
    patches: Named<Conv2d>,
    #[module(flatten)]
    blocks: Named<Vec<Block>>,
    #[module(flatten)]
    norm: Named<LayerNorm>,
    dropout: Dropout,
    #[module(flatten)]
    classifier: Option<Named<Linear>>,
    #[module(skip)]
    layout: VitLayout,
}

impl VisionTransformer {
    /// A network with timm's random weights, for images of `channels`.
    #[track_caller]
    pub fn new(layout: VitLayout, channels: usize, classes: usize) -> Self {
        let names = layout.dialect.names();
        let body = Self::under(names.body, layout, channels);
        Self {
            classifier: Some(Named::new(names.classifier, Linear::transformer(layout.width, classes))),
            ..body
        }
    }

    /// The same without the classifier.
    #[track_caller]
    pub fn body(layout: VitLayout, channels: usize) -> Self {
        Self::under("", layout, channels)
    }

    #[track_caller]
    fn under(path: &str, layout: VitLayout, channels: usize) -> Self {
        let VitLayout { patch, grid: [rows, columns], width, depth, .. } = layout;
        assert!(depth > 0, "a vision transformer needs at least one block");
        let (names, name) = (layout.dialect.names(), |name| join(path, name));
        // Like biases, the embeddings are spared weight decay.
        let embedding = |init: Init, tokens| Parameter::bias(init.tensor(&[1, tokens, width]));
        Self {
            class_token: Named::new(name(names.class_token), embedding(Init::Normal(1e-6), 1)),
            positions: Named::new(name(names.positions), embedding(Init::TRANSFORMER, 1 + rows * columns)),
            patches: Named::new(name(names.patches), Conv2d::new(channels, width, patch).stride(patch)),
            blocks: Named::new(name(names.blocks), (0..depth).map(|_| Block::new(&layout)).collect()),
            norm: Named::new(name(names.norm), LayerNorm::new(width).epsilon(layout.epsilon)),
            dropout: Dropout::new(0.0),
            classifier: None,
            layout,
        }
    }

    /// Sets its dropout and stochastic depth. [`VitDialect::Dinov2`] has the full rate in every block.
    pub fn regularize(mut self, rates: Regularization) -> Self {
        let even = (self.layout.dialect == VitDialect::Dinov2).then(|| DropPath::new(rates.stochastic_depth));
        for (rising, block) in rates.drop_paths(self.layout.depth).zip(self.blocks.iter_mut()) {
            block.drop_path = even.unwrap_or(rising);
        }
        Self { dropout: Dropout::new(rates.dropout), ..self }
    }

    /// Every token after the last norm, `[batch, 1 + patches, width]`: the class token, then the patches row
    /// by row.
    #[track_caller]
    pub fn tokens(&self, images: &Tensor, mode: Mode) -> Tensor {
        self.encode(images, Wanted::All, mode)
    }

    #[track_caller]
    fn encode(&self, images: &Tensor, wanted: Wanted, mode: Mode) -> Tensor {
        let tokens = Dropout::new(self.layout.embedding_dropout).forward(&self.embed(images, mode), mode);
        let mut stream = tokens.full_precision();
        for (position, block) in self.blocks.iter().enumerate() {
            stream = block.advance(
                &stream,
                if position + 1 < self.blocks.len() { Wanted::All } else { wanted },
                mode,
            );
        }
        self.norm.forward(&stream, mode)
    }

    #[track_caller]
    fn embed(&self, images: &Tensor, mode: Mode) -> Tensor {
        let patches = self.patches.forward(images, mode);
        let (items, width, grid) = (patches.size(0), patches.size(1), [patches.size(2), patches.size(3)]);
        let patches = patches.permute(&[0, 2, 3, 1]).reshape(&[items, Tensor::INFER, width]);
        let mut positions = self.positions.squeeze(0);
        if grid != self.layout.grid {
            let resampled =
                positions::resample(&positions.slice(0, 1..), self.layout.grid, grid, self.layout.dialect);
            positions = Tensor::concatenate([&positions.slice(0, ..1), &resampled], 0);
        }
        Tensor::concatenate([&self.class_token.expand(&[items, 1, width]), &patches], 1) + positions
    }
}

impl Module for VisionTransformer {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        let features = self.dropout.forward(&self.encode(input, Wanted::ClassToken, mode).squeeze(1), mode);
        match &self.classifier {
            Some(classifier) => classifier.forward(&features, mode),
            None => features,
        }
    }

    fn groups(&self) -> Groups {
        let middle = format!("{}.{}", self.blocks.name(), self.blocks.len() / 2);
        Groups::split_before([middle.as_str()].into_iter().chain(self.classifier.as_ref().map(Named::name)))
    }
}
