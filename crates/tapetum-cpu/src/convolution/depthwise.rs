//! Convolutions in which each channel has a filter of its own, as vector loops over channels.

use tapetum_graph::Error;

use super::{Convolution, WeightGradient};
use crate::bands::{self, Band, Reach};
use crate::context::{Context, run_at};
use crate::executable::Kernel;
use crate::simd::*;

pub struct Depthwise {
    convolution: Convolution,
    reach: [Reach; 2],
}

impl Depthwise {
    pub fn new(convolution: Convolution) -> Self {
        let geometry = &convolution.geometry;
        Self {
            reach: bands::reach(&geometry.window, geometry.image, geometry.output, convolution.transposed),
            convolution,
        }
    }

    /// `weights` is `[tap][channel]`.
    #[inline(always)]
    unsafe fn fill<S: Simd, E: Element>(&self, simd: S, input: *const E, weights: *const f32, band: &Band) {
        let Convolution { geometry, transposed, .. } = self.convolution;
        let (images, kernel_width, mut target) =
            (geometry.ends(transposed).0, geometry.window.kernel[1], band.target);
        for lines in &self.reach[0][band.lines.clone()] {
            for columns in &self.reach[1] {
                for channel in starts(band.stride) {
                    let (mut sum, first) = (splat(simd, 0.0), band.channels.start + channel);
                    for &(tap_y, y) in lines {
                        for &(tap_x, x) in columns {
                            let values = load(
                                simd,
                                input.add(images.pixel(band.image, y, x) * images.channels + first),
                            );
                            let weights = load(
                                simd,
                                weights.add((tap_y * kernel_width + tap_x) * images.channels + first),
                            );
                            sum = values.mul_add(weights, sum);
                        }
                    }
                    store(sum, target.add(channel));
                }
                target = target.add(band.stride);
            }
        }
    }
}

impl Kernel for Depthwise {
    unsafe fn run(&self, context: &mut Context) -> Result<(), Error> {
        let Convolution { geometry, transposed, input, weights, program } = &self.convolution;
        let (frame, channels, taps) = (context.frame, geometry.groups, geometry.window.taps());
        let (stored, weights) =
            (frame.address::<f32>(*weights), context.common.weights.reserve::<f32>(taps * channels)?);
        for tap in 0..taps {
            (0..channels)
                .for_each(|channel| *weights.at(tap * channels + channel) = *stored.at(channel * taps + tap));
        }
        bands::run(
            context,
            geometry.ends(*transposed).1,
            program,
            |_, _, _| {},
            |band, _| {
                with_float!(input.storage, E => {
                    let input = frame.address::<E>(*input).at(0);
                    vectorized!(frame.level, simd => self.fill(simd, input, weights.at(0), band));
                });
            },
        )
    }

    fn method(&self) -> String {
        ", depthwise".into()
    }
}

pub struct DepthwiseGradient {
    operands: WeightGradient,
    /// For each tap along each axis, the output positions and the image positions that it joins.
    pairs: [Vec<Vec<(usize, usize)>>; 2],
}

impl DepthwiseGradient {
    pub fn new(operands: WeightGradient) -> Self {
        let geometry = &operands.geometry;
        let reach = bands::reach(&geometry.window, geometry.image, geometry.output, false);
        let pairs = [0, 1].map(|axis| {
            let mut pairs = vec![Vec::new(); geometry.window.kernel[axis]];
            for (output, taps) in reach[axis].iter().enumerate() {
                taps.iter().for_each(|&(tap, source)| pairs[tap].push((output, source)));
            }
            pairs
        });
        Self { operands, pairs }
    }

    /// Writes one image's sums for a vector of channels, a vector for each tap.
    #[inline(always)]
    unsafe fn sum<S: Simd, E: Element, G: Element>(
        &self,
        simd: S,
        image: *const E,
        gradient: *const G,
        item: usize,
        mut target: *mut f32,
    ) {
        let (images, outputs) = (self.operands.geometry.image, self.operands.geometry.output);
        for lines in &self.pairs[0] {
            for columns in &self.pairs[1] {
                let mut sum = splat(simd, 0.0);
                for &(output_y, y) in lines {
                    let mut line = splat(simd, 0.0);
                    for &(output_x, x) in columns {
                        let values = load(simd, image.add(images.pixel(item, y, x) * images.channels));
                        line = values.mul_add(
                            load(
                                simd,
                                gradient.add(outputs.pixel(item, output_y, output_x) * images.channels),
                            ),
                            line,
                        );
                    }
                    sum += line;
                }
                store(sum, target);
                target = target.add(LANES);
            }
        }
    }
}

impl Kernel for DepthwiseGradient {
    unsafe fn run(&self, context: &mut Context) -> Result<(), Error> {
        let WeightGradient { geometry, image, gradient, result } = self.operands;
        let (frame, batch, taps) = (context.frame, geometry.image.batch, geometry.window.taps());
        let vectors = geometry.groups.div_ceil(LANES);
        let partials = context.common.partials.reserve::<f32>(batch * vectors * taps * LANES)?;
        context.team.run(batch * vectors, |task, _| {
            let (item, channel, target) = (task / vectors, task % vectors * LANES, partials.at(task * taps * LANES));
            with_float!(image.storage, E => with_float!(gradient.storage, G => {
                let (image, gradient) = (frame.address::<E>(image).at(channel), frame.address::<G>(gradient).at(channel));
                vectorized!(frame.level, simd => self.sum(simd, image, gradient, item, target));
            }));
        });
        context.team.run(vectors, |vector, _| {
            for (lane, channel) in run_at(geometry.groups, LANES, vector).enumerate() {
                for tap in 0..taps {
                    let partial =
                        |item: usize| *partials.at(((item * vectors + vector) * taps + tap) * LANES + lane);
                    *frame.address::<f32>(result).at(channel * taps + tap) = (0..batch).map(partial).sum();
                }
            }
        });
        Ok(())
    }

    fn method(&self) -> String {
        ", depthwise".into()
    }
}
