//! One block of a vision transformer.

use tapetum_tensor::Tensor;

use super::VitLayout;
use crate::nn::{DropPath, Dropout, LayerNorm, Mlp, Mode, Module, Named, Parameter, SelfAttention};

/// The residual stream, with one row for each token of each item.
///
/// Mixed precision holds a plain matrix in `f32`, and a batch of matrices in 16 bits. The stream is the
/// first, so that rounding does not add up from block to block, and all inside a branch is the second.
pub(super) struct Stream {
    pub rows: Tensor,
    pub items: usize,
}

impl Stream {
    /// `rows`, which are the stream's or like them, as `[batch, tokens, width]`.
    pub fn by_item(&self, rows: &Tensor) -> Tensor {
        rows.reshape(&[self.items, Tensor::INFER, rows.size(1)])
    }
}

/// The tokens that are wanted of a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    All,
    /// The others are still attended to, but nothing more is computed for them.
    ClassToken,
}

#[derive(Clone, Debug, Module)]
pub(super) struct Block {
    #[module(flatten)]
    attention_norm: Named<LayerNorm>,
    #[module(flatten)]
    attention: Named<SelfAttention>,
    #[module(flatten)]
    attention_scale: Option<Named<Parameter>>,
    #[module(flatten)]
    mlp_norm: Named<LayerNorm>,
    #[module(flatten)]
    mlp: Named<Mlp>,
    #[module(flatten)]
    mlp_scale: Option<Named<Parameter>>,
    dropout: Dropout,
    pub drop_path: DropPath,
}

impl Block {
    #[track_caller]
    pub fn new(layout: &VitLayout) -> Self {
        let (names, width) = (layout.dialect.names(), layout.width);
        let [attention_norm, mlp_norm] =
            names.norms.map(|name| Named::new(name, LayerNorm::new(width).epsilon(layout.epsilon)));
        let [attention_scale, mlp_scale] = names.scales.map(|name| {
            layout.layer_scale.map(|scale| Named::new(name, Parameter::bias(Tensor::full(&[width], scale))))
        });
        let attention =
            SelfAttention::with_names(width, layout.heads, names.attention_inputs, names.attention_output)
                .dropout(layout.attention_dropout);
        Self {
            attention_norm,
            attention: Named::new(
                names.attention,
                if layout.attention_bias { attention } else { attention.no_bias() },
            ),
            attention_scale,
            mlp_norm,
            mlp: Named::new(names.mlp, Mlp::with_names(width, layout.hidden, names.mlp_layers)),
            mlp_scale,
            dropout: Dropout::new(layout.branch_dropout),
            drop_path: DropPath::default(),
        }
    }

    #[track_caller]
    pub fn advance(&self, stream: &mut Stream, wanted: Wanted, mode: Mode) {
        let tokens = stream.by_item(&self.attention_norm.forward(&stream.rows, mode));
        let askers = match wanted {
            Wanted::All => tokens.clone(),
            Wanted::ClassToken => {
                stream.rows = stream.by_item(&stream.rows).slice(1, ..1).squeeze(1);
                tokens.slice(1, ..1)
            }
        };
        let change = self.attention.output.forward_to_rows(&self.attention.gather(&askers, &tokens, mode));
        self.add(stream, change, &self.attention_scale, mode);

        let tokens = stream.by_item(&self.mlp_norm.forward(&stream.rows, mode));
        let change = self.mlp.narrow.forward_to_rows(&self.mlp.hidden(&tokens, mode));
        self.add(stream, change, &self.mlp_scale, mode);
    }

    fn add(&self, stream: &mut Stream, change: Tensor, scale: &Option<Named<Parameter>>, mode: Mode) {
        let change =
            scale.iter().fold(self.dropout.forward(&change, mode), |change, scale| change * &**scale);
        stream.rows = self.drop_path.forward_runs(&change, stream.items, mode) + &stream.rows;
    }
}
