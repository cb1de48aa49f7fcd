//! The random drops that a network makes in training.

use crate::nn::DropPath;

/// Rates of dropout and stochastic depth. They change training only, and no weight. Both start at 0, as in
/// timm and transformers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Regularization {
    /// The chance that a pooled feature is zeroed: timm's `drop_rate`.
    pub dropout: f32,
    /// The chance that an item skips the last residual block: timm's `drop_path_rate`. It rises in even steps
    /// from 0 in the first.
    pub stochastic_depth: f32,
}

impl Regularization {
    /// The layer of each of so many `blocks`.
    pub(super) fn drop_paths(self, blocks: usize) -> impl Iterator<Item = DropPath> {
        let step = self.stochastic_depth / blocks.saturating_sub(1).max(1) as f32;
        (0..blocks).map(move |block| DropPath::new((step * block as f32).min(self.stochastic_depth)))
    }
}
