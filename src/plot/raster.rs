//! Figures as pixels, with the bundled font.

use tiny_skia::{
    Color, FillRule, FilterQuality, IntSize, LineJoin, Paint, PathBuilder, Pixmap, PixmapPaint, Rect, Stroke,
    Transform,
};
use ttf_parser::{Face, OutlineBuilder};

use super::Figure;
use super::canvas::{Anchor, BASELINE, Colour, FONT_SIZE, Point, Shape};
use crate::data::{Channels, Image};

/// Pixels for each unit of the figure, which keeps text sharp on dense screens.
const SCALE: f64 = 2.0;

/// A figure whose longer side would pass this many pixels is drawn smaller.
const LONGEST_SIDE: f64 = 8192.0;

impl Figure {
    /// The figure as pixels.
    pub fn image(&self) -> Image {
        let (width, height) = self.size;
        let scale = SCALE.min(LONGEST_SIDE / width.max(height));
        let [width, height] = [width, height].map(|side| (side * scale).ceil() as usize);
        let mut page = Pixmap::new(width as u32, height as u32).expect("both sides are within the limit");
        page.fill(Color::WHITE);
        let font = Face::parse(dejavu::sans::regular(), 0).expect("the bundled font is valid");
        for shape in &self.shapes {
            draw(&mut page, shape, &font, Transform::from_scale(scale as f32, scale as f32));
        }
        Image::from_rgba((width, height), page.data(), [255; 3]).expect("the page has this size")
    }
}

/// `None` if the shape has no extent, as an empty text has none.
fn draw(page: &mut Pixmap, shape: &Shape, font: &Face, view: Transform) -> Option<()> {
    let from = |(x, y): Point| view.pre_translate(x as f32, y as f32);
    match *shape {
        Shape::Rectangle { corner, size, colour } => {
            page.fill_rect(
                Rect::from_xywh(0.0, 0.0, size.0 as f32, size.1 as f32)?,
                &paint(colour),
                from(corner),
                None,
            );
        }
        Shape::Line { ref points, width, colour } => {
            let (mut path, (first, rest)) = (PathBuilder::new(), points.split_first()?);
            path.move_to(first.0 as f32, first.1 as f32);
            rest.iter().for_each(|&(x, y)| path.line_to(x as f32, y as f32));
            let stroke = Stroke { width: width as f32, line_join: LineJoin::Round, ..Stroke::default() };
            page.stroke_path(&path.finish()?, &paint(colour), &stroke, view, None);
        }
        Shape::Dot { centre, radius, colour } => {
            let circle = PathBuilder::from_circle(0.0, 0.0, radius as f32)?;
            page.fill_path(&circle, &paint(colour), FillRule::Winding, from(centre), None);
        }
        Shape::Text { at, anchor, degrees, colour, ref text } => {
            let mut pen = Pen::default();
            for glyph in text.chars().map(|letter| font.glyph_index(letter).unwrap_or_default()) {
                font.outline_glyph(glyph, &mut pen);
                pen.advance += f32::from(font.glyph_hor_advance(glyph).unwrap_or(0));
            }
            let before = match anchor {
                Anchor::Start => 0.0,
                Anchor::Middle => pen.advance / 2.0,
                Anchor::End => pen.advance,
            };
            // A font's vertical axis points up.
            let unit = FONT_SIZE as f32 / f32::from(font.units_per_em());
            let place = from(at)
                .pre_rotate(degrees)
                .pre_translate(-before * unit, BASELINE as f32)
                .pre_scale(unit, -unit);
            page.fill_path(&pen.path.finish()?, &paint(colour), FillRule::Winding, place, None);
        }
        Shape::Image { corner, size, shows_pixels, ref image } => {
            let colours = image.to_channels(Channels::Rgb);
            let opaque =
                colours.pixels().chunks(3).flat_map(|pixel| [pixel[0], pixel[1], pixel[2], 255]).collect();
            let source =
                Pixmap::from_vec(opaque, IntSize::from_wh(image.width() as u32, image.height() as u32)?)?;
            let quality = if shows_pixels { FilterQuality::Nearest } else { FilterQuality::Bilinear };
            let scale = size.0 as f32 / image.width() as f32;
            let style = PixmapPaint { quality, ..PixmapPaint::default() };
            page.draw_pixmap(0, 0, source.as_ref(), &style, from(corner).pre_scale(scale, scale), None);
        }
    }
    Some(())
}

fn paint(colour: Colour) -> Paint<'static> {
    let ([_, red, green, blue], mut paint) = (colour.to_be_bytes(), Paint::default());
    paint.set_color_rgba8(red, green, blue, 255);
    paint
}

/// Gathers the outlines of a line of glyphs, in the font's units.
#[derive(Default)]
struct Pen {
    path: PathBuilder,
    advance: f32,
}

impl OutlineBuilder for Pen {
    fn move_to(&mut self, x: f32, y: f32) {
        self.path.move_to(self.advance + x, y);
    }

    fn line_to(&mut self, x: f32, y: f32) {
        self.path.line_to(self.advance + x, y);
    }

    fn quad_to(&mut self, x1: f32, y1: f32, x: f32, y: f32) {
        self.path.quad_to(self.advance + x1, y1, self.advance + x, y);
    }

    fn curve_to(&mut self, x1: f32, y1: f32, x2: f32, y2: f32, x: f32, y: f32) {
        self.path.cubic_to(self.advance + x1, y1, self.advance + x2, y2, self.advance + x, y);
    }

    fn close(&mut self) {
        self.path.close();
    }
}
