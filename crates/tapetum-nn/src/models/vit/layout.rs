//! The sizes of a vision transformer, and the names of its weights.

/// Whose conventions a [`VisionTransformer`](super::VisionTransformer) follows. They differ in the names of
/// the weights and in how position embeddings are resampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VitDialect {
    /// timm's `VisionTransformer`.
    Timm,
    /// `ViTModel` and `ViTForImageClassification` of transformers.
    Transformers,
    /// `Dinov2Model` of transformers.
    Dinov2,
}

/// The sizes and settings of a vision transformer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VitLayout {
    /// Whose conventions it follows.
    pub dialect: VitDialect,
    /// The side of the square of pixels that becomes one token.
    pub patch: usize,
    /// The rows and columns of patches that it has position embeddings for.
    pub grid: [usize; 2],
    /// The features of each token.
    pub width: usize,
    /// The number of blocks.
    pub depth: usize,
    /// The heads of each attention.
    pub heads: usize,
    /// The features inside each perceptron.
    pub hidden: usize,
    /// Whether queries, keys and values have biases.
    pub attention_bias: bool,
    /// The initial scale of each branch's features, if it has such scales.
    pub layer_scale: Option<f32>,
    /// What the norms add to the variance.
    pub epsilon: f32,
    /// The dropout of the tokens before the first block.
    pub embedding_dropout: f32,
    /// The dropout of the attention's weights.
    pub attention_dropout: f32,
    /// The dropout of what each branch gives.
    pub branch_dropout: f32,
}

impl VitLayout {
    /// ViT-Ti/16 at 224 px.
    pub const TINY: Self = Self::sized(192, 12);
    /// ViT-S/16 at 224 px.
    pub const SMALL: Self = Self::sized(384, 12);
    /// ViT-B/16 at 224 px.
    pub const BASE: Self = Self::sized(768, 12);
    /// ViT-L/16 at 224 px.
    pub const LARGE: Self = Self::sized(1024, 24);

    /// ViT-B/16 as transformers builds it by default.
    pub(crate) const TRANSFORMERS: Self =
        Self { dialect: VitDialect::Transformers, epsilon: 1e-12, ..Self::BASE };

    const fn sized(width: usize, depth: usize) -> Self {
        Self {
            dialect: VitDialect::Timm,
            patch: 16,
            grid: [14; 2],
            width,
            depth,
            heads: width / 64,
            hidden: 4 * width,
            attention_bias: true,
            layer_scale: None,
            epsilon: 1e-6,
            embedding_dropout: 0.0,
            attention_dropout: 0.0,
            branch_dropout: 0.0,
        }
    }

    /// The same with other patches, and position embeddings for square images of `side` pixels.
    pub const fn patches(self, patch: usize, side: usize) -> Self {
        Self { patch, grid: [side / patch; 2], ..self }
    }

    /// The same with DINOv2's patches and scaled branches.
    pub const fn dinov2(self) -> Self {
        Self { layer_scale: Some(1e-5), ..self.patches(14, 518) }
    }
}

/// The paths of the weights in a dialect's files.
pub(super) struct Names {
    /// What the body lies under when there is a classifier.
    pub body: &'static str,
    pub class_token: &'static str,
    pub positions: &'static str,
    pub patches: &'static str,
    pub blocks: &'static str,
    pub norm: &'static str,
    pub classifier: &'static str,
    /// These and the rest lie in each block.
    pub norms: [&'static str; 2],
    pub attention: &'static str,
    pub attention_inputs: &'static [&'static str],
    pub attention_output: &'static str,
    pub mlp: &'static str,
    pub mlp_layers: [&'static str; 2],
    pub scales: [&'static str; 2],
}

const TIMM: Names = Names {
    body: "",
    class_token: "cls_token",
    positions: "pos_embed",
    patches: "patch_embed.proj",
    blocks: "blocks",
    norm: "norm",
    classifier: "head",
    norms: ["norm1", "norm2"],
    attention: "attn",
    attention_inputs: &["qkv"],
    attention_output: "proj",
    mlp: "mlp",
    mlp_layers: ["fc1", "fc2"],
    scales: ["ls1.gamma", "ls2.gamma"],
};

const DINOV2: Names = Names {
    class_token: "embeddings.cls_token",
    positions: "embeddings.position_embeddings",
    patches: "embeddings.patch_embeddings.projection",
    blocks: "encoder.layer",
    norm: "layernorm",
    classifier: "classifier",
    attention: "attention",
    attention_inputs: &["attention.query", "attention.key", "attention.value"],
    attention_output: "output.dense",
    scales: ["layer_scale1.lambda1", "layer_scale2.lambda1"],
    ..TIMM
};

const TRANSFORMERS: Names = Names {
    body: "vit",
    norms: ["layernorm_before", "layernorm_after"],
    mlp: "",
    mlp_layers: ["intermediate.dense", "output.dense"],
    ..DINOV2
};

impl VitDialect {
    pub(super) fn names(self) -> &'static Names {
        match self {
            Self::Timm => &TIMM,
            Self::Transformers => &TRANSFORMERS,
            Self::Dinov2 => &DINOV2,
        }
    }

    /// What the body's weights lie under in a network with a classifier, if anything.
    pub(crate) fn body_path(self) -> Option<&'static str> {
        Some(self.names().body).filter(|path| !path.is_empty())
    }
}
