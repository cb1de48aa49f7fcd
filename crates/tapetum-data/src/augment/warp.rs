//! Bilinear sampling through a perspective map, sixteen pixels at a time.
//!
//! The arithmetic has no fused or approximate step, so every instruction set gives the same bytes.

use fearless_simd::prelude::*;
use fearless_simd::{Level, Simd, dispatch, f32x16, i32x16, u16x32, u32x16};

use super::homography::Homography;
use crate::{Channels, Image, Size};

const LANES: usize = 16;

/// Pixels that go through each phase together. Loading a vector straight after storing its lanes one by one
/// would stall, and by the end of a strip those stores have landed.
const STRIP: usize = 8 * LANES;

/// An image of `size` whose pixel `(x, y)` is `source` at `map(x, y)`, reflected at the edges. Whole
/// coordinates are the centres of pixels, and `source` must be at least 2×2.
pub(super) fn warp(source: &Image, map: Homography, size: Size) -> Image {
    warp_at(Level::new(), source, map, size)
}

pub(super) fn warp_at(level: Level, source: &Image, map: Homography, size: Size) -> Image {
    // The source comes cold from main memory. Touching each cache line in order lets the processor stream it,
    // which the slanted walk below would not.
    std::hint::black_box(source.pixels().iter().step_by(64).fold(0, |all, byte| all | byte));
    let count = source.channels().count();
    // Each pixel is stored as four bytes, the last of which the next pixel overwrites.
    let mut pixels = vec![0; size.area().next_multiple_of(STRIP) * count + 1];
    match source.channels() {
        Channels::Grey => {
            dispatch!(level, simd => sample::<_, 1>(simd, source, map, size, &mut pixels))
        }
        Channels::Rgb => {
            dispatch!(level, simd => sample::<_, 3>(simd, source, map, size, &mut pixels))
        }
    }
    pixels.truncate(size.area() * count);
    Image::new(size, source.channels(), pixels)
}

#[inline(always)]
fn sample<S: Simd, const CHANNELS: usize>(
    simd: S,
    source: &Image,
    map: Homography,
    size: Size,
    output: &mut [u8],
) {
    let (pixels, row_bytes) = (source.pixels(), source.row_bytes());
    let [to_x, to_y, to_depth] = map.0;
    let width = size.width as f32;
    // The lanes run on from one row into the next, so a narrow image wastes none.
    let mut column = f32x16::from_fn(simd, |lane| (lane % size.width) as f32);
    let mut row = f32x16::from_fn(simd, |lane| (lane / size.width) as f32);
    let (column_step, row_step) = ((LANES % size.width) as f32, (LANES / size.width) as f32);

    let mut offsets = [0_i32; STRIP];
    let (mut across, mut down) = ([0_u32; STRIP], [0_u32; STRIP]);
    let mut neighbours = Neighbours { above: [[0; 2]; STRIP], below: [[0; 2]; STRIP] };
    let mut blended = [0_u32; STRIP];

    for start in (0..size.area()).step_by(STRIP) {
        for at in (0..STRIP).step_by(LANES) {
            let depth = f32x16::splat(simd, 1.0) / (column * to_depth[0] + row * to_depth[1] + to_depth[2]);
            let (left, right_weight) =
                locate((column * to_x[0] + row * to_x[1] + to_x[2]) * depth, source.width());
            let (top, bottom_weight) =
                locate((column * to_y[0] + row * to_y[1] + to_y[2]) * depth, source.height());
            (top * row_bytes as i32 + left * CHANNELS as i32).store_slice(&mut offsets[at..at + LANES]);
            right_weight.store_slice(&mut across[at..at + LANES]);
            bottom_weight.store_slice(&mut down[at..at + LANES]);

            column += column_step;
            let wraps = column.simd_ge(width);
            column = wraps.select(column - width, column);
            row = wraps.select(row + 1.0, row) + row_step;
        }

        for (lane, &offset) in offsets.iter().enumerate() {
            neighbours.gather::<CHANNELS>(lane, &pixels[offset as usize..][..row_bytes + 2 * CHANNELS]);
        }

        for at in (0..STRIP).step_by(LANES) {
            let lanes = at..at + LANES;
            let across = u32x16::from_slice(simd, &across[lanes.clone()]);
            let down = u32x16::from_slice(simd, &down[lanes.clone()]);
            let [top_left, top_right, bottom_left, bottom_right] =
                neighbours.corners::<S, CHANNELS>(simd, at);
            let top = mix::<S, CHANNELS>(top_left, top_right, across);
            let bottom = mix::<S, CHANNELS>(bottom_left, bottom_right, across);
            mix::<S, CHANNELS>(top, bottom, down).store_slice(&mut blended[lanes]);
        }

        let target = &mut output[start * CHANNELS..][..STRIP * CHANNELS + 1];
        for (lane, pixel) in blended.iter().enumerate() {
            if CHANNELS == 1 {
                target[lane] = *pixel as u8;
            } else {
                target[lane * CHANNELS..][..4].copy_from_slice(&pixel.to_le_bytes());
            }
        }
    }
}

/// Along an axis of `length` pixels: the first of the two around each position, and the weight of the second
/// in 256ths, repeated in both halves of the lane.
#[inline(always)]
fn locate<S: Simd>(position: f32x16<S>, length: usize) -> (i32x16<S>, u32x16<S>) {
    let last = (length - 1) as f32;
    let reflected = (position - (position * (0.5 / last)).round_ties_even() * (2.0 * last)).abs();
    // Clamping the integers also catches the NaN of a point on the horizon.
    let first: i32x16<S> = reflected.to_int::<i32x16<S>>().max(0).min(length as i32 - 2);
    let fraction = reflected - first.to_float::<f32x16<S>>();
    let weight: u32x16<S> = (fraction * 256.0 + 0.5).to_int::<i32x16<S>>().max(0).min(256).bitcast();
    (first, weight | (weight << 16))
}

/// The bytes around each pixel of a strip. Loading them is the slow phase, so each row takes one load and
/// the pixels are picked apart later, in vectors.
struct Neighbours {
    /// RGB: eight bytes that start with the upper two pixels. Grey: the upper two, then the lower two.
    above: [[u32; 2]; STRIP],
    /// RGB: eight bytes that end with the lower two pixels.
    below: [[u32; 2]; STRIP],
}

impl Neighbours {
    /// `bytes` run from the top left pixel to the bottom right one.
    #[inline(always)]
    fn gather<const CHANNELS: usize>(&mut self, lane: usize, bytes: &[u8]) {
        let words = |bytes: &[u8; 8]| {
            let both = u64::from_le_bytes(*bytes);
            [both as u32, (both >> 32) as u32]
        };
        if CHANNELS == 1 {
            if let (Some(&upper), Some(&lower)) = (bytes.first_chunk(), bytes.last_chunk()) {
                self.above[lane] = [u16::from_le_bytes(upper).into(), u16::from_le_bytes(lower).into()];
            }
        } else if let (Some(upper), Some(lower)) = (bytes.first_chunk(), bytes.last_chunk()) {
            (self.above[lane], self.below[lane]) = (words(upper), words(lower));
        }
    }

    /// Top left, top right, bottom left and bottom right, from lane `at` on. Bytes past the channels hold anything.
    #[inline(always)]
    fn corners<S: Simd, const CHANNELS: usize>(&self, simd: S, at: usize) -> [u32x16<S>; 4] {
        let (first, second) = unzip(simd, &self.above[at..at + LANES]);
        if CHANNELS == 1 {
            return [first, first >> 8, second, second >> 8];
        }
        let (third, fourth) = unzip(simd, &self.below[at..at + LANES]);
        [first, (first >> 24) | (second << 8), (third >> 16) | (fourth << 16), fourth >> 8]
    }
}

#[inline(always)]
fn unzip<S: Simd>(simd: S, pairs: &[[u32; 2]]) -> (u32x16<S>, u32x16<S>) {
    let (first, second) = pairs.as_flattened().split_at(LANES);
    u32x16::from_slice(simd, first).deinterleave(u32x16::from_slice(simd, second))
}

/// Blends each byte of two pixels. Alternate bytes get 16 bits each, where no product can overflow.
#[inline(always)]
fn mix<S: Simd, const CHANNELS: usize>(first: u32x16<S>, second: u32x16<S>, weight: u32x16<S>) -> u32x16<S> {
    let (first, second, weight): (u16x32<S>, u16x32<S>, u16x32<S>) =
        (first.bitcast(), second.bitcast(), weight.bitcast());
    let rest = u16x32::splat(weight.simd, 256) - weight;
    let even = ((first & 0xFF) * rest + (second & 0xFF) * weight + 128) >> 8;
    if CHANNELS == 1 {
        return even.bitcast();
    }
    let odd = ((first >> 8) * rest + (second >> 8) * weight + 128) & 0xFF00;
    (even | odd).bitcast()
}
