//! Random erasing (Zhong et al., arXiv:1708.04896).

use super::geometry::{fitting_size, place};
use crate::{Image, Random};

/// Fills a rectangle of 2% to 33% of the image with noise.
pub(super) fn erase(image: &mut Image, random: &mut Random) {
    let bounds = image.size();
    if let Some(size) = fitting_size(bounds, || (random.uniform(0.02, 0.33), random.log_uniform(0.3, 3.3))) {
        image.rows_mut(place(size, bounds, random)).for_each(|row| random.fill(row));
    }
}
