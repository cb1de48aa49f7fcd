//! Curves over two axes.

use super::Figure;
use super::axis::Axis;
use super::canvas::{Anchor, Canvas, Colour, INK, LINE_HEIGHT, MARGIN, Point, shorten, widest};

/// Okabe and Ito's colours, which stay distinct with colour blindness.
const COLOURS: [Colour; 7] = [0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x000000];
const GRID: Colour = 0xe4e4e4;
const PLOT_SIZE: Point = (520.0, 320.0);

/// A line of up to this many points has a dot on each.
const MOST_DOTS: usize = 30;

/// Named lines over two axes, with a legend.
#[derive(Clone, Debug)]
#[must_use]
pub struct Chart {
    x_title: String,
    y_title: String,
    is_logarithmic: bool,
    lines: Vec<(String, Vec<Point>)>,
}

impl Chart {
    /// A chart with these axis titles and no lines yet.
    pub fn new(x_title: impl Into<String>, y_title: impl Into<String>) -> Self {
        Self { x_title: x_title.into(), y_title: y_title.into(), is_logarithmic: false, lines: Vec::new() }
    }

    /// Makes the horizontal axis logarithmic.
    pub fn logarithmic_x(self) -> Self {
        Self { is_logarithmic: true, ..self }
    }

    /// Adds a line through `(x, y)` points; a lone point is a dot. Points that have no place, such as NaN,
    /// are left out.
    pub fn line(mut self, name: impl AsRef<str>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.lines.push((shorten(name.as_ref()), points.into_iter().collect()));
        self
    }

    /// Draws it.
    pub fn figure(mut self) -> Figure {
        self.lines.retain_mut(|(_, points)| {
            points.retain(|(x, y)| x.is_finite() && y.is_finite() && (*x > 0.0 || !self.is_logarithmic));
            !points.is_empty()
        });
        let points = || self.lines.iter().flat_map(|(_, points)| points);
        let x_axis = Axis::over(points().map(|point| point.0), self.is_logarithmic);
        let y_axis = Axis::over(points().map(|point| point.1), false);
        let (width, height) = PLOT_SIZE;
        let left = MARGIN + 2.0 * LINE_HEIGHT + widest(y_axis.ticks().iter().map(|(_, label)| label));
        let (right, bottom) = (left + width, MARGIN + height);

        let mut canvas = Canvas::default();
        for (place, label) in x_axis.ticks() {
            let x = left + place * width;
            canvas.line(&[(x, MARGIN), (x, bottom)], GRID, 1.0);
            canvas.text((x, bottom + 0.75 * LINE_HEIGHT), Anchor::Middle, INK, &label);
        }
        for (place, label) in y_axis.ticks() {
            let y = bottom - place * height;
            canvas.line(&[(left, y), (right, y)], GRID, 1.0);
            canvas.text((left - 6.0, y), Anchor::End, INK, &label);
        }
        canvas.line(&[(left, MARGIN), (left, bottom), (right, bottom)], INK, 1.0);
        canvas.text((left + width / 2.0, bottom + 2.0 * LINE_HEIGHT), Anchor::Middle, INK, &self.x_title);
        canvas.upright_text(
            (MARGIN + LINE_HEIGHT / 2.0, MARGIN + height / 2.0),
            Anchor::Middle,
            &self.y_title,
        );

        let legend_row = |row: usize| MARGIN + (0.5 + 1.25 * row as f64) * LINE_HEIGHT;
        for (row, ((name, points), &colour)) in self.lines.iter().zip(COLOURS.iter().cycle()).enumerate() {
            let place = |&(x, y): &Point| (left + x_axis.place(x) * width, bottom - y_axis.place(y) * height);
            let points: Vec<Point> = points.iter().map(place).collect();
            canvas.line(&points, colour, 1.75);
            if points.len() <= MOST_DOTS {
                let radius = if points.len() == 1 { 4.5 } else { 3.0 };
                points.iter().for_each(|&point| canvas.dot(point, radius, colour));
            }
            canvas.dot((right + MARGIN, legend_row(row)), 4.5, colour);
            canvas.text((right + MARGIN + 10.0, legend_row(row)), Anchor::Start, INK, name);
        }
        let legend_width = 2.0 * MARGIN + 10.0 + widest(self.lines.iter().map(|(name, _)| name));
        let lowest = (bottom + 2.5 * LINE_HEIGHT).max(legend_row(self.lines.len()));
        canvas.finish((right + legend_width, lowest + MARGIN))
    }
}
