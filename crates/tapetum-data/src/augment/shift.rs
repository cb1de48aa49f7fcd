//! Moving an image by whole pixels.

use crate::{Image, Size, Window};

/// The image moved `right` and `down`, with black where it was.
pub(super) fn shift(image: &Image, right: isize, down: isize) -> Image {
    let mut shifted = Image::filled(image.size(), image.channels(), [0; 3]);
    let kept = Size::new(
        image.width().saturating_sub(right.unsigned_abs()),
        image.height().saturating_sub(down.unsigned_abs()),
    );
    if kept.area() == 0 {
        return shifted;
    }
    let target = Window { left: right.max(0) as usize, top: down.max(0) as usize, size: kept };
    let first =
        (-down).max(0) as usize * image.row_bytes() + (-right).max(0) as usize * image.channels().count();
    for (target, row) in shifted.rows_mut(target).zip(image.pixels()[first..].chunks(image.row_bytes())) {
        target.copy_from_slice(&row[..target.len()]);
    }
    shifted
}
