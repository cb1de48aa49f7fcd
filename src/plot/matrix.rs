//! A confusion matrix as shaded cells.

use std::path::Path;

use super::Figure;
use super::canvas::{Anchor, Canvas, Colour, INK, LINE_HEIGHT, MARGIN, WHITE, shorten, widest};
use crate::{ConfusionMatrix, Result};

/// Cells grow until the matrix is this wide.
const LEAST_SIDE: f64 = 300.0;

/// The strength that still tells a cell from an empty one.
const FAINTEST: f64 = 0.12;
const RIGHT_COLOUR: [f64; 3] = [0.0, 90.0, 156.0];
const WRONG_COLOUR: [f64; 3] = [200.0, 70.0, 0.0];

impl ConfusionMatrix {
    /// Draws it. A cell's shade is its share of the row, so small classes show as well as large ones.
    pub fn plot(&self) -> Figure {
        draw(&self.classes, &self.counts)
    }

    /// Draws it, and [saves](Figure::save) the picture.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.plot().save(path)
    }
}

/// The colour of a cell with `count` of its row's `total`, and whether it needs white text.
pub(crate) fn shade(count: usize, total: usize, is_right: bool) -> (Colour, bool) {
    // The root keeps a few mistakes visible beside many right answers.
    let strength = (count as f64 / total as f64).sqrt().max(FAINTEST);
    let colour = if is_right { RIGHT_COLOUR } else { WRONG_COLOUR };
    let [red, green, blue] = colour.map(|level| (255.0 + strength * (level - 255.0)) as u8);
    (u32::from_be_bytes([0, red, green, blue]), strength > 0.7)
}

fn draw(names: &[String], counts: &[Vec<usize>]) -> Figure {
    let names: Vec<String> = names.iter().map(|name| shorten(name)).collect();
    let digits = widest(counts.iter().flatten().max().map(usize::to_string));
    let cell = (digits + 6.0).max(LINE_HEIGHT + 2.0).max(LEAST_SIDE / names.len() as f64).ceil();
    let (side, names_width) = (cell * names.len() as f64, widest(&names));
    let (left, bottom) = (MARGIN + 2.0 * LINE_HEIGHT + names_width, MARGIN + side);
    let lies_flat = names_width < cell;
    let middle = |position: usize| (position as f64 + 0.5) * cell;

    let mut canvas = Canvas::default();
    canvas.rectangle((left, MARGIN), (side, side), 0xf4f4f4);
    for (position, name) in names.iter().enumerate() {
        let edge = position as f64 * cell;
        canvas.line(&[(left, MARGIN + edge), (left + side, MARGIN + edge)], WHITE, 1.0);
        canvas.line(&[(left + edge, MARGIN), (left + edge, bottom)], WHITE, 1.0);
        canvas.text((left - 6.0, MARGIN + middle(position)), Anchor::End, INK, name);
        if lies_flat {
            canvas.text((left + middle(position), bottom + 0.75 * LINE_HEIGHT), Anchor::Middle, INK, name);
        } else {
            canvas.upright_text((left + middle(position), bottom + 6.0), Anchor::End, name);
        }
    }
    for (actual, row) in counts.iter().enumerate() {
        let total: usize = row.iter().sum();
        for (predicted, &count) in row.iter().enumerate().filter(|&(_, &count)| count > 0) {
            let (colour, is_dark) = shade(count, total, actual == predicted);
            let corner = (left + predicted as f64 * cell + 0.5, MARGIN + actual as f64 * cell + 0.5);
            canvas.rectangle(corner, (cell - 1.0, cell - 1.0), colour);
            let ink = if is_dark { WHITE } else { INK };
            canvas.text(
                (left + middle(predicted), MARGIN + middle(actual)),
                Anchor::Middle,
                ink,
                &count.to_string(),
            );
        }
    }
    let title_row = bottom + 1.25 * LINE_HEIGHT + if lies_flat { LINE_HEIGHT } else { names_width };
    canvas.text((left + side / 2.0, title_row), Anchor::Middle, INK, "predicted");
    canvas.upright_text((MARGIN + LINE_HEIGHT / 2.0, MARGIN + side / 2.0), Anchor::Middle, "actual");
    canvas.finish((left + side + MARGIN, title_row + LINE_HEIGHT / 2.0 + MARGIN))
}
