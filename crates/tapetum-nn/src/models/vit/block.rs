//! One block of a vision transformer.

use tapetum_tensor::Tensor;

use super::VitLayout;
use crate::nn::{DropPath, Dropout, LayerNorm, Mlp, Mode, Module, Named, Parameter, SelfAttention};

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
    pub fn advance(&self, stream: &Tensor, wanted: Wanted, mode: Mode) -> Tensor {
        let kept =
            |tokens: &Tensor| if wanted == Wanted::All { tokens.clone() } else { tokens.slice(1, ..1) };
        let tokens = self.attention_norm.forward(stream, mode);
        let change = self.attention.attend(&kept(&tokens), &tokens, mode);
        let stream = self.add(&kept(stream), change, &self.attention_scale, mode);
        self.add(
            &stream,
            self.mlp.forward(&self.mlp_norm.forward(&stream, mode), mode),
            &self.mlp_scale,
            mode,
        )
    }

    fn add(&self, stream: &Tensor, change: Tensor, scale: &Option<Named<Parameter>>, mode: Mode) -> Tensor {
        let change =
            scale.iter().fold(self.dropout.forward(&change, mode), |change, scale| change * &**scale);
        (self.drop_path.forward(&change, mode) + stream).full_precision()
    }
}
