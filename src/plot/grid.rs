//! Images with captions.

use super::Figure;
use super::canvas::{Anchor, Canvas, INK, LINE_HEIGHT, MARGIN, shorten, widest};
use crate::data::{Image, Size};

/// The longer side of each image, unless the captions need more.
const SIDE: f64 = 168.0;

/// Images in a grid that is about square, each above its caption. A caption may have several lines.
pub fn grid(pictures: impl IntoIterator<Item = (Image, impl AsRef<str>)>) -> Figure {
    let with_lines =
        |(image, caption): (Image, _)| (image, str::lines(AsRef::as_ref(&caption)).map(shorten).collect());
    let pictures: Vec<(Image, Vec<String>)> = pictures.into_iter().map(with_lines).collect();
    let columns = (pictures.len() as f64).sqrt().ceil().max(1.0) as usize;
    let width = widest(pictures.iter().flat_map(|(_, lines)| lines)).max(SIDE);
    let bounds = Size::from(width as usize);
    let height =
        pictures.iter().map(|(image, _)| image.size().fit_inside(bounds).height).max().unwrap_or(0) as f64;
    let caption_lines = pictures.iter().map(|(_, lines)| lines.len()).max().unwrap_or(0);
    let pitch = (width + MARGIN, height + caption_lines as f64 * LINE_HEIGHT + MARGIN);
    let corner =
        |column: usize, row: usize| (MARGIN + column as f64 * pitch.0, MARGIN + row as f64 * pitch.1);

    let mut canvas = Canvas::default();
    for (position, (image, lines)) in pictures.iter().enumerate() {
        let (left, top) = corner(position % columns, position / columns);
        canvas.image((left, top), (width, height), image);
        for (row, line) in lines.iter().enumerate() {
            let middle = (left + width / 2.0, top + height + (row as f64 + 0.75) * LINE_HEIGHT);
            canvas.text(middle, Anchor::Middle, INK, line);
        }
    }
    canvas.finish(corner(columns, pictures.len().div_ceil(columns)))
}
