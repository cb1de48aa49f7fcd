//! Max pooling and its gradient, which finds the maxima again rather than storing their places.

use std::ops::Range;

use fearless_simd::i32x16;
use tapetum_graph::plan::{Call, Slot};
use tapetum_graph::{Error, Operation};

use crate::ahead::Ahead;
use crate::bands::{self, Band, Images, Reach};
use crate::context::{Context, Operand, Worker};
use crate::executable::Kernel;
use crate::fused::Program;
use crate::simd::*;

pub fn kernel(call: &Call, shape: &[usize], program: Program, slots: &[Slot]) -> Box<dyn Kernel> {
    let (Operation::MaxPool(window) | Operation::MaxPoolGradient(window)) = &call.operation else {
        unreachable!("{:?} is not a pool", call.operation)
    };
    let (image, gradient) = (&call.inputs[0], call.inputs.get(1));
    let (images, pooled) =
        (Images::new(&image.shape), Images::new(gradient.map_or(shape, |view| &view.shape)));
    let (image, gradient) = (Operand::new(image, slots), gradient.map(|view| Operand::new(view, slots)));
    Box::new(MaxPool {
        image,
        gradient,
        images,
        pooled,
        reach: bands::reach(window, images, pooled),
        program,
    })
}

struct MaxPool {
    image: Operand,
    gradient: Option<Operand>,
    images: Images,
    pooled: Images,
    reach: [Reach; 2],
    program: Program,
}

impl Kernel for MaxPool {
    unsafe fn run(&self, context: &mut Context) -> Result<(), Error> {
        let frame = context.frame;
        let result = if self.gradient.is_some() { self.images } else { self.pooled };
        let reads = |image: usize, lines: &Range<usize>, ahead: &mut Ahead| {
            let windows = if self.gradient.is_some() { self.windows_over(lines) } else { lines.clone() };
            if let Some((first, last)) =
                self.reach[0][windows.clone()].first().zip(self.reach[0][windows.clone()].last())
            {
                ahead.push(
                    frame.span(self.image, self.images.lines(image, first[0].1..last[last.len() - 1].1 + 1)),
                );
                self.gradient
                    .inspect(|&gradient| ahead.push(frame.span(gradient, self.pooled.lines(image, windows))));
            }
        };
        bands::run(context, result, &self.program, reads, |band, Worker { ahead, .. }| {
            with_float!(self.image.storage, E => {
                let image = frame.address::<E>(self.image).at(band.channels.start);
                match self.gradient {
                    None => vectorized!(frame.level, simd => self.pool(simd, image, band, ahead)),
                    Some(gradient) => with_float!(gradient.storage, G => {
                        let gradient = frame.address::<G>(gradient).at(band.channels.start);
                        vectorized!(frame.level, simd => self.spread(simd, image, gradient, band, ahead));
                    }),
                }
            });
        })
    }
}

/// Evaluates `$body` with the usual window sizes as constants, so that its loops unroll.
macro_rules! with_size {
    ($size:ident => $body:expr) => {
        match $size {
            [3, 3] => with_size!(@ $size = [3, 3], $body),
            [2, 2] => with_size!(@ $size = [2, 2], $body),
            _ => $body,
        }
    };
    (@ $size:ident = $value:expr, $body:expr) => {{
        let $size = $value;
        $body
    }};
}

impl MaxPool {
    /// The lines of the pooled image whose windows cover some of these lines.
    fn windows_over(&self, lines: &Range<usize>) -> Range<usize> {
        let first = self.reach[0].partition_point(|taps| taps[taps.len() - 1].1 < lines.start);
        first..self.reach[0].partition_point(|taps| taps[0].1 < lines.end).max(first)
    }

    #[inline(always)]
    unsafe fn pool<S: Simd, E: Element>(&self, simd: S, image: *const E, band: &Band, ahead: &mut Ahead) {
        let (images, stride, mut target) = (self.images, band.stride, band.target);
        ahead.share(band.lines.len() * self.pooled.width);
        for lines in &self.reach[0][band.lines.clone()] {
            for columns in &self.reach[1] {
                ahead.advance(ahead.pace());
                let corner = image.add(images.pixel(band.image, lines[0].1, columns[0].1) * images.channels);
                let size = [lines.len(), columns.len()];
                with_size!(size => for channel in starts(stride) {
                    let (mut best, mut sizes) = (splat(simd, f32::NEG_INFINITY), splat(simd, 0.0));
                    for y in 0..size[0] {
                        for x in 0..size[1] {
                            let values = load(simd, corner.add((y * images.width + x) * images.channels + channel));
                            // The plain maximum may drop a NaN, but a sum of magnitudes cannot.
                            (best, sizes) = (best.max(values), sizes + values.abs());
                        }
                    }
                    store(sizes.is_nan().select(sizes, best), target.add(channel));
                });
                target = target.add(stride);
            }
        }
    }

    #[inline(always)]
    unsafe fn spread<S: Simd, E: Element, G: Element>(
        &self,
        simd: S,
        image: *const E,
        gradient: *const G,
        band: &Band,
        ahead: &mut Ahead,
    ) {
        let (images, zero, stride, lines) = (self.images, splat(simd, 0.0), band.stride, band.lines.clone());
        band.target.write_bytes(0, lines.len() * images.width * stride);
        let windows = self.windows_over(&lines);
        ahead.share(windows.len() * self.pooled.width);
        for pooled_y in windows {
            let (top, height) = (self.reach[0][pooled_y][0].1, self.reach[0][pooled_y].len());
            for (pooled_x, columns) in self.reach[1].iter().enumerate() {
                ahead.advance(ahead.pace());
                let (left, size) = (columns[0].1, [height, columns.len()]);
                let corner = image.add(images.pixel(band.image, top, left) * images.channels);
                let gradient =
                    gradient.add(self.pooled.pixel(band.image, pooled_y, pooled_x) * images.channels);
                with_size!(size => for channel in starts(stride) {
                    let (mut best, mut winner) = (splat(simd, f32::NEG_INFINITY), i32x16::splat(simd, 0));
                    for y in 0..size[0] {
                        for x in 0..size[1] {
                            let values = load(simd, corner.add((y * images.width + x) * images.channels + channel));
                            let (wins, tap) = (values.simd_gt(best) | values.is_nan(), (y * size[1] + x) as i32);
                            (best, winner) = (wins.select(values, best), wins.select(i32x16::splat(simd, tap), winner));
                        }
                    }
                    let gradient = load(simd, gradient.add(channel));
                    for y in 0..size[0] {
                        if lines.contains(&(top + y)) {
                            let line = band.target.add(((top + y - lines.start) * images.width + left) * stride + channel);
                            for x in 0..size[1] {
                                let share = winner.simd_eq((y * size[1] + x) as i32).select(gradient, zero);
                                store(load(simd, line.add(x * stride)) + share, line.add(x * stride));
                            }
                        }
                    }
                });
            }
        }
    }
}
