//! Max pooling and its gradient, which finds the maxima again rather than storing their places.

use tapetum_graph::plan::{Call, Slot};
use tapetum_graph::{Error, Operation};

use crate::bands::{self, Band, Images, Reach};
use crate::context::{Context, Operand};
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
        reach: bands::reach(window, images, pooled, false),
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
        bands::run(context, result, &self.program, |band| {
            with_float!(self.image.storage, E => {
                let image = frame.address::<E>(self.image).at(band.channels.start);
                match self.gradient {
                    None => vectorized!(frame.level, simd => self.pool(simd, image, band)),
                    Some(gradient) => with_float!(gradient.storage, G => {
                        let gradient = frame.address::<G>(gradient).at(band.channels.start);
                        vectorized!(frame.level, simd => self.spread(simd, image, gradient, band));
                    }),
                }
            });
        })
    }
}

impl MaxPool {
    #[inline(always)]
    unsafe fn pool<S: Simd, E: Element>(&self, simd: S, image: *const E, band: &Band) {
        let (images, mut target) = (self.images, band.target);
        for lines in &self.reach[0][band.lines.clone()] {
            for columns in &self.reach[1] {
                let corner = image.add(images.pixel(band.image, lines[0].1, columns[0].1) * images.channels);
                for channel in starts(band.stride) {
                    let (mut best, mut sizes) = (splat(simd, f32::NEG_INFINITY), splat(simd, 0.0));
                    for y in 0..lines.len() {
                        for x in 0..columns.len() {
                            let values =
                                load(simd, corner.add((y * images.width + x) * images.channels + channel));
                            // The plain maximum may drop a NaN, but a sum of magnitudes cannot.
                            (best, sizes) = (best.max(values), sizes + values.abs());
                        }
                    }
                    store(sizes.is_nan().select(sizes, best), target.add(channel));
                }
                target = target.add(band.stride);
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
    ) {
        let (images, zero) = (self.images, splat(simd, 0.0));
        let (first_line, end_line, stride, target) =
            (band.lines.start, band.lines.end, band.stride, band.target);
        target.write_bytes(0, band.lines.len() * images.width * stride);
        let first = self.reach[0].partition_point(|lines| lines[lines.len() - 1].1 < first_line);
        let end = self.reach[0].partition_point(|lines| lines[0].1 < end_line);
        for pooled_y in first..end {
            let (top, height) = (self.reach[0][pooled_y][0].1, self.reach[0][pooled_y].len());
            let inside = first_line.saturating_sub(top)..height.min(end_line - top);
            for (pooled_x, columns) in self.reach[1].iter().enumerate() {
                let (left, width) = (columns[0].1, columns.len());
                let corner = image.add(images.pixel(band.image, top, left) * images.channels);
                let gradient =
                    gradient.add(self.pooled.pixel(band.image, pooled_y, pooled_x) * images.channels);
                for channel in starts(stride) {
                    let (mut best, mut winner, mut tap) = (splat(simd, f32::NEG_INFINITY), zero, zero);
                    for y in 0..height {
                        for x in 0..width {
                            let values =
                                load(simd, corner.add((y * images.width + x) * images.channels + channel));
                            let wins = values.simd_gt(best) | values.is_nan();
                            (best, winner, tap) =
                                (wins.select(values, best), wins.select(tap, winner), tap + 1.0);
                        }
                    }
                    let (gradient, mut tap) =
                        (load(simd, gradient.add(channel)), splat(simd, (inside.start * width) as f32));
                    for y in inside.clone() {
                        for x in 0..width {
                            let sum = target
                                .add(((top + y - first_line) * images.width + left + x) * stride + channel);
                            store(load(simd, sum) + winner.simd_eq(tap).select(gradient, zero), sum);
                            tap += 1.0;
                        }
                    }
                }
            }
        }
    }
}
