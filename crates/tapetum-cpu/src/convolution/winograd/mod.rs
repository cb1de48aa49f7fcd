//! 3×3 convolutions of stride 1 by Winograd's F(4×4, 3×3): 36 products where the plain way has 144.
//!
//! The interpolation points are 0, ±1/√2, ±√2 and ∞, which amplify rounding less than the usual
//! 0, ±1, ±2. Only a tile's fourth output needs the point ∞, so a size that four does not divide
//! ends in tiles of three, which skip that row or column of products: 7 pixels cost 11, not 12.

mod forward;
mod gradient;
mod piece;
mod tiles;
mod transforms;

pub use forward::Forward;
pub use gradient::Gradient;
pub use transforms::transform_weights;

use super::Geometry;

/// The products for a tile, six by six.
pub const POSITIONS: usize = 36;

/// Whether the saved products repay the transforms, of the weights above all.
pub fn suits(Geometry { window, groups, image, output }: &Geometry) -> bool {
    let plain =
        window.kernel == [3, 3] && window.stride == [1, 1] && window.dilation == [1, 1] && *groups == 1;
    let padded = window.padding.iter().all(|&padding| padding <= 2);
    let wide = image.channels.min(output.channels) >= 16;
    plain && padded && wide && output.height.min(output.width) >= 3 && output.pixels() >= 96
}
