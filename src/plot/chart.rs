//! Curves over two axes.

use super::Figure;
use super::axis::Axis;
use super::canvas::{Anchor, Canvas, Colour, INK, LINE_HEIGHT, MARGIN, Point, shorten, widest};

/// Okabe and Ito's colours, which stay distinct with colour blindness.
const COLOURS: [Colour; 7] = [0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x000000];
const GRID: Colour = 0xe4e4e4;
const GUIDE: Colour = 0x8a8f98;

/// Narrow enough for the text to stay legible on a telephone.
const WIDTH: f64 = 420.0;
const PLOT_HEIGHT: f64 = 230.0;

/// The room for a line's dot in the legend.
const KEY_WIDTH: f64 = 12.0;

/// A line of up to this many points has a dot on each.
const MOST_DOTS: usize = 30;

/// Named lines over two axes, with a legend.
#[derive(Clone, Debug)]
#[must_use]
pub struct Chart {
    x_title: String,
    y_title: String,
    is_logarithmic: bool,
    lines: Vec<Line>,
}

#[derive(Clone, Debug)]
struct Line {
    name: String,
    points: Vec<Point>,
    colour: Colour,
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
    pub fn line(self, name: impl AsRef<str>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let earlier = self.lines.iter().filter(|line| line.colour != GUIDE).count();
        self.add(name.as_ref(), points, COLOURS[earlier % COLOURS.len()])
    }

    /// Adds a thin grey line, to compare the others with.
    pub fn guide(self, name: impl AsRef<str>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.add(name.as_ref(), points, GUIDE)
    }

    fn add(mut self, name: &str, points: impl IntoIterator<Item = Point>, colour: Colour) -> Self {
        self.lines.push(Line { name: shorten(name), points: points.into_iter().collect(), colour });
        self
    }

    /// Draws it.
    pub fn figure(mut self) -> Figure {
        self.lines.retain_mut(|Line { points, .. }| {
            points.retain(|(x, y)| x.is_finite() && y.is_finite() && (*x > 0.0 || !self.is_logarithmic));
            !points.is_empty()
        });
        let points = || self.lines.iter().flat_map(|line| &line.points);
        let x_axis = Axis::over(points().map(|point| point.0), self.is_logarithmic);
        let y_axis = Axis::over(points().map(|point| point.1), false);
        let left = MARGIN + 1.5 * LINE_HEIGHT + widest(y_axis.ticks().iter().map(|(_, label)| label));
        let (mut canvas, right) = (Canvas::default(), WIDTH - MARGIN);
        let top = self.draw_legend(&mut canvas, left, right) + LINE_HEIGHT;
        let (width, bottom) = (right - left, top + PLOT_HEIGHT);

        for (place, label) in x_axis.ticks() {
            let x = left + place * width;
            canvas.line(&[(x, top), (x, bottom)], GRID, 1.0);
            canvas.text((x, bottom + 0.75 * LINE_HEIGHT), Anchor::Middle, INK, &label);
        }
        for (place, label) in y_axis.ticks() {
            let y = bottom - place * PLOT_HEIGHT;
            canvas.line(&[(left, y), (right, y)], GRID, 1.0);
            canvas.text((left - 6.0, y), Anchor::End, INK, &label);
        }
        canvas.line(&[(left, top), (left, bottom), (right, bottom)], GUIDE, 1.0);
        canvas.text((left + width / 2.0, bottom + 2.0 * LINE_HEIGHT), Anchor::Middle, INK, &self.x_title);
        canvas.upright_text((MARGIN, top + PLOT_HEIGHT / 2.0), Anchor::Middle, &self.y_title);

        for &Line { ref points, colour, .. } in &self.lines {
            let place =
                |&(x, y): &Point| (left + x_axis.place(x) * width, bottom - y_axis.place(y) * PLOT_HEIGHT);
            let points: Vec<Point> = points.iter().map(place).collect();
            canvas.line(&points, colour, if colour == GUIDE { 1.0 } else { 1.75 });
            if points.len() <= MOST_DOTS && colour != GUIDE {
                let radius = if points.len() == 1 { 4.5 } else { 3.0 };
                points.iter().for_each(|&point| canvas.dot(point, radius, colour));
            }
        }
        canvas.finish((WIDTH, bottom + 2.0 * LINE_HEIGHT + MARGIN))
    }

    /// Writes the names in rows between `left` and `right`, and returns the middle of the last row.
    fn draw_legend(&self, canvas: &mut Canvas, left: f64, right: f64) -> f64 {
        let (mut x, mut y) = (left, MARGIN);
        for Line { name, colour, .. } in &self.lines {
            let width = KEY_WIDTH + widest([name]);
            if x > left && x + width > right {
                (x, y) = (left, y + LINE_HEIGHT);
            }
            canvas.dot((x + 4.0, y), 4.0, *colour);
            canvas.text((x + KEY_WIDTH, y), Anchor::Start, INK, name);
            x += width + KEY_WIDTH;
        }
        y
    }
}
