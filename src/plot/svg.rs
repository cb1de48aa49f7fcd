//! Figures as SVG.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Figure;
use super::canvas::{Anchor, BASELINE, FONT_SIZE, Shape};

impl Figure {
    /// The text of an SVG file, with any images inside it.
    pub fn svg(&self) -> String {
        let (width, height) = self.size;
        let size = format!(r#"width="{width}" height="{height}" viewBox="0 0 {width} {height}""#);
        let font = format!(r#"font-family="DejaVu Sans, Verdana, sans-serif" font-size="{FONT_SIZE}""#);
        let background = r#"<rect width="100%" height="100%" fill="white"/>"#;
        let shapes: String = self.shapes.iter().map(element).collect();
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>{background}{shapes}</svg>"#)
    }
}

fn element(shape: &Shape) -> String {
    let area =
        |(x, y), (width, height)| format!(r#"x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}""#);
    match shape {
        Shape::Rectangle { corner, size, colour } => {
            format!(r##"<rect {} fill="#{colour:06x}"/>"##, area(*corner, *size))
        }
        Shape::Line { points, width, colour } => {
            let points: String = points.iter().map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
            let stroke =
                format!(r##"stroke="#{colour:06x}" stroke-width="{width}" stroke-linejoin="round""##);
            format!(r#"<polyline points="{points}" fill="none" {stroke}/>"#)
        }
        Shape::Dot { centre: (x, y), radius, colour } => {
            format!(r##"<circle cx="{x:.1}" cy="{y:.1}" r="{radius}" fill="#{colour:06x}"/>"##)
        }
        Shape::Text { at: (x, y), anchor, degrees, colour, text } => {
            let anchor = match anchor {
                Anchor::Start => "start",
                Anchor::Middle => "middle",
                Anchor::End => "end",
            };
            // Class names are the user's, and must stay text.
            let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            let place = format!(r#"transform="translate({x:.1} {y:.1}) rotate({degrees})" y="{BASELINE}""#);
            format!(r##"<text {place} text-anchor="{anchor}" fill="#{colour:06x}">{text}</text>"##)
        }
        Shape::Image { corner, size, shows_pixels, image } => {
            let style = if *shows_pixels { r#" style="image-rendering:pixelated""# } else { "" };
            let png = STANDARD.encode(image.to_png());
            format!(r#"<image {}{style} href="data:image/png;base64,{png}"/>"#, area(*corner, *size))
        }
    }
}
