//! The few shapes that figures are made of.

use super::Figure;
use crate::data::Image;

pub(super) const FONT_SIZE: f64 = 12.0;
pub(super) const LINE_HEIGHT: f64 = 16.0;
pub(super) const MARGIN: f64 = 16.0;
pub(super) const INK: Colour = 0x222222;
pub(super) const WHITE: Colour = 0xffffff;

/// How far the baseline of a text lies below its middle.
pub(super) const BASELINE: f64 = FONT_SIZE / 3.0;

/// A generous mean for the font, so that room can be left for text without measuring it.
const LETTER_WIDTH: f64 = 0.62 * FONT_SIZE;

/// Longer names lose their middle.
const MOST_LETTERS: usize = 40;

/// `0xrrggbb`.
pub(super) type Colour = u32;

/// Pixels from the left and from the top.
pub(super) type Point = (f64, f64);

/// Where a text lies relative to its point.
#[derive(Clone, Copy, Debug)]
pub(super) enum Anchor {
    Start,
    Middle,
    End,
}

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Rectangle { corner: Point, size: Point, colour: Colour },
    Line { points: Vec<Point>, width: f64, colour: Colour },
    Dot { centre: Point, radius: f64, colour: Colour },
    Text { at: Point, anchor: Anchor, degrees: f32, colour: Colour, text: String },
    Image { corner: Point, size: Point, shows_pixels: bool, image: Image },
}

#[derive(Default)]
pub(super) struct Canvas(Vec<Shape>);

impl Canvas {
    pub fn rectangle(&mut self, corner: Point, size: Point, colour: Colour) {
        self.0.push(Shape::Rectangle { corner, size, colour });
    }

    pub fn line(&mut self, points: &[Point], colour: Colour, width: f64) {
        self.0.push(Shape::Line { points: points.into(), width, colour });
    }

    pub fn dot(&mut self, centre: Point, radius: f64, colour: Colour) {
        self.0.push(Shape::Dot { centre, radius, colour });
    }

    /// One line of text, whose middle is level with `at`.
    pub fn text(&mut self, at: Point, anchor: Anchor, colour: Colour, text: &str) {
        self.0.push(Shape::Text { at, anchor, degrees: 0.0, colour, text: printable(text) });
    }

    /// Like `text`, but reading upwards.
    pub fn upright_text(&mut self, at: Point, anchor: Anchor, text: &str) {
        self.0.push(Shape::Text { at, anchor, degrees: -90.0, colour: INK, text: printable(text) });
    }

    /// `image`, as large as fits in the middle of a box. One that is much enlarged shows its pixels.
    pub fn image(&mut self, (left, top): Point, (width, height): Point, image: &Image) {
        let scale = f64::min(width / image.width() as f64, height / image.height() as f64);
        let size = (scale * image.width() as f64, scale * image.height() as f64);
        let corner = (left + (width - size.0) / 2.0, top + (height - size.1) / 2.0);
        // Twice the box is all that a dense screen shows, and a photo at full size would swell the file.
        let sharp = [size.0, size.1].map(|side| (2.0 * side).ceil() as usize);
        let image = if scale < 0.5 { image.resize((sharp[0], sharp[1])).into_owned() } else { image.clone() };
        self.0.push(Shape::Image { corner, size, shows_pixels: scale >= 2.0, image });
    }

    pub fn finish(self, (width, height): Point) -> Figure {
        Figure { size: (width.ceil(), height.ceil()), shapes: self.0, fault: None }
    }
}

/// Without the characters that neither a font nor XML has a way to write.
fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}'), " ")
}

/// The room that the longest of `texts` needs.
pub(super) fn widest(texts: impl IntoIterator<Item = impl AsRef<str>>) -> f64 {
    texts.into_iter().map(|text| text.as_ref().chars().count()).max().unwrap_or(0) as f64 * LETTER_WIDTH
}

/// Keeps both ends of a long name, since either may be what tells it from its neighbour.
pub(super) fn shorten(text: &str) -> String {
    shorten_to(text, MOST_LETTERS)
}

pub(crate) fn shorten_to(text: &str, most: usize) -> String {
    let letters: Vec<char> = text.chars().collect();
    if letters.len() <= most {
        return text.to_owned();
    }
    let (start, end) = (&letters[..most / 2 - 1], &letters[letters.len() - most / 2..]);
    start.iter().chain(&['…']).chain(end).collect()
}
