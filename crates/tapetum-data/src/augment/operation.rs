//! The image operations that learned policies are made of, with torchvision's meanings.

use super::lighting::look_up;
use super::shift::shift;
use crate::{Channels, Image, Size};

/// A deterministic change to an image that keeps its size. Geometry takes the nearest pixel and fills with black.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Operation {
    /// Slants columns by this slope, about the top left corner.
    ShearX(f32),
    /// Slants rows by this slope, about the top left corner.
    ShearY(f32),
    /// Moves right by this many pixels.
    TranslateX(isize),
    /// Moves down by this many pixels.
    TranslateY(isize),
    /// Turns anticlockwise about the centre, by this many degrees.
    Rotate(f32),
    /// Scales the distance from black.
    Brightness(f32),
    /// Scales the distance from the image in grey.
    Colour(f32),
    /// Scales the distance from the mean grey.
    Contrast(f32),
    /// Scales the distance from a blurred image.
    Sharpness(f32),
    /// Keeps this many high bits.
    Posterize(u8),
    /// Inverts the levels at or above this one.
    Solarize(f32),
    /// Stretches each channel over the full range.
    AutoContrast,
    /// Flattens each channel's histogram.
    Equalize,
    /// Makes a negative.
    Invert,
}

impl Operation {
    /// Changes `image` in place.
    pub fn apply(self, image: &mut Image) {
        match self {
            Self::ShearX(slope) => *image = nearest(image, [[1.0, slope], [0.0, 1.0]], [0.0; 2]),
            Self::ShearY(slope) => *image = nearest(image, [[1.0, 0.0], [slope, 1.0]], [0.0; 2]),
            Self::TranslateX(pixels) => *image = shift(image, pixels, 0),
            Self::TranslateY(pixels) => *image = shift(image, 0, pixels),
            Self::Rotate(degrees) => {
                let (sin, cos) = degrees.to_radians().sin_cos();
                let centre = [image.width() as f32 / 2.0, image.height() as f32 / 2.0];
                *image = nearest(image, [[cos, -sin], [sin, cos]], centre);
            }
            Self::Brightness(factor) => map_levels(image, |level| extrapolate(0, level, factor)),
            Self::Colour(factor) => {
                let grey = image.to_channels(Channels::Grey).to_channels(image.channels()).into_owned();
                move_from(&grey, image, factor);
            }
            Self::Contrast(factor) => {
                let sum: u64 =
                    image.to_channels(Channels::Grey).pixels().iter().map(|&level| u64::from(level)).sum();
                let mean = (sum as f64 / image.size().area() as f64).round() as u8;
                map_levels(image, |level| extrapolate(mean, level, factor));
            }
            Self::Sharpness(factor) => move_from(&smooth(image), image, factor),
            Self::Posterize(bits) => map_levels(image, |level| level & !(0xFF_u32 >> bits.min(8)) as u8),
            Self::Solarize(threshold) => {
                map_levels(image, |level| if f32::from(level) >= threshold { !level } else { level });
            }
            Self::AutoContrast => map_by_histogram(image, stretch),
            Self::Equalize => map_by_histogram(image, equalize),
            Self::Invert => map_levels(image, |level| !level),
        }
    }
}

fn table(function: impl Fn(u8) -> u8) -> [u8; 256] {
    std::array::from_fn(|level| function(level as u8))
}

fn map_levels(image: &mut Image, function: impl Fn(u8) -> u8) {
    look_up(image, &table(function));
}

/// The level `factor` times as far from `origin`, rounded down as Pillow does.
fn extrapolate(origin: u8, level: u8, factor: f32) -> u8 {
    (f32::from(origin) + factor * (f32::from(level) - f32::from(origin))) as u8
}

fn move_from(origin: &Image, image: &mut Image, factor: f32) {
    for (level, &origin) in image.pixels_mut().iter_mut().zip(origin.pixels()) {
        *level = extrapolate(origin, *level, factor);
    }
}

/// A 3×3 blur with weight 5 in the middle and 1 around it, which leaves the border alone.
fn smooth(image: &Image) -> Image {
    let (step, row_bytes) = (image.channels().count(), image.row_bytes());
    let mut smoothed = image.clone();
    let rows = smoothed.pixels_mut().chunks_exact_mut(row_bytes).skip(1);
    let mut columns = Vec::with_capacity(row_bytes);
    for (target, three_rows) in rows.zip(image.pixels().windows(3 * row_bytes).step_by(row_bytes)) {
        let (above, rest) = three_rows.split_at(row_bytes);
        let (level, below) = rest.split_at(row_bytes);
        columns.clear();
        columns.extend(
            above
                .iter()
                .zip(level)
                .zip(below)
                .map(|((&above, &level), &below)| u16::from(above) + u16::from(level) + u16::from(below)),
        );
        let neighbours = columns.iter().zip(columns.iter().skip(step)).zip(columns.iter().skip(2 * step));
        for (level, ((left, middle), right)) in target.iter_mut().skip(step).zip(neighbours) {
            *level = ((left + middle + right + 4 * u16::from(*level) + 6) / 13) as u8;
        }
    }
    smoothed
}

fn map_by_histogram(image: &mut Image, make_table: impl Fn(&[usize; 256]) -> Option<[u8; 256]>) {
    let count = image.channels().count();
    for channel in 0..count {
        let mut histogram = [0; 256];
        image.pixels()[channel..].iter().step_by(count).for_each(|&level| histogram[usize::from(level)] += 1);
        if let Some(table) = make_table(&histogram) {
            image.pixels_mut()[channel..]
                .iter_mut()
                .step_by(count)
                .for_each(|level| *level = table[usize::from(*level)]);
        }
    }
}

fn stretch(histogram: &[usize; 256]) -> Option<[u8; 256]> {
    let darkest = histogram.iter().position(|&count| count > 0)?;
    let range = histogram.iter().rposition(|&count| count > 0)? - darkest;
    (range > 0)
        .then(|| table(|level| (usize::from(level).saturating_sub(darkest) * 255 / range).min(255) as u8))
}

fn equalize(histogram: &[usize; 256]) -> Option<[u8; 256]> {
    let brightest = histogram.iter().rposition(|&count| count > 0)?;
    let step = histogram[..brightest].iter().sum::<usize>() / 255;
    let mut below = step / 2;
    let level = |count: usize| {
        below += count;
        ((below - count) / step).min(255) as u8
    };
    (step > 0).then(|| histogram.map(level))
}

/// Each pixel takes the one under its centre's image by `matrix` about `pivot`.
fn nearest(image: &Image, matrix: [[f32; 2]; 2], pivot: [f32; 2]) -> Image {
    let mut result = Image::filled(image.size(), image.channels(), [0; 3]);
    let target = result.pixels_mut();
    match image.channels() {
        Channels::Grey => pick(image.pixels(), target, image.size(), matrix, pivot),
        Channels::Rgb => {
            pick(image.pixels().as_chunks::<3>().0, target.as_chunks_mut().0, image.size(), matrix, pivot)
        }
    }
    result
}

fn pick<Pixel: Copy>(
    source: &[Pixel],
    target: &mut [Pixel],
    size: Size,
    matrix: [[f32; 2]; 2],
    pivot: [f32; 2],
) {
    // As in Pillow, coordinates have 16 fractional bits and advance by addition.
    let fixed = |value: f64| i64::from((value * 65536.0).round() as i32);
    let (matrix, pivot) = (matrix.map(|row| row.map(f64::from)), pivot.map(f64::from));
    let [across, down] = [0, 1].map(|along| matrix.map(|row| fixed(row[along])));
    let advance = |position: [i64; 2], step: [i64; 2]| [position[0] + step[0], position[1] + step[1]];
    let mut row_start = [0, 1].map(|axis| {
        fixed(matrix[axis][0] * (0.5 - pivot[0]) + matrix[axis][1] * (0.5 - pivot[1]) + pivot[axis])
    });
    for row in target.chunks_exact_mut(size.width) {
        let mut position = row_start;
        for pixel in row {
            // A negative coordinate wraps to a huge one, so one comparison covers both edges.
            let [x, y] = position.map(|coordinate| (coordinate >> 16) as usize);
            if x < size.width && y < size.height {
                *pixel = source[y * size.width + x];
            }
            position = advance(position, across);
        }
        row_start = advance(row_start, down);
    }
}
