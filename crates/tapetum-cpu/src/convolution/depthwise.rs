//! Convolutions in which each channel has a filter of its own.
//!
//! One vector of channels at a time is copied to a plane of floats with zeros around it. Each tap is then a
//! fixed distance away, whatever the kernel, stride or border.

use std::ops::Range;

use tapetum_graph::Error;

use super::patches::Grid;
use super::{Convolution, WeightGradient};
use crate::ahead::Ahead;
use crate::bands::{self, Band, Images};
use crate::context::{Context, Worker, run_at, runs};
use crate::executable::Kernel;
use crate::simd::*;

/// The results that are summed together. It divides the usual widths, and fills AVX2's registers.
const RUN: usize = 7;

/// The pixels of an image that some grids read, with the padding.
struct Plane {
    images: Images,
    /// Where its first column lies in the image.
    left: isize,
    width: usize,
}

impl Plane {
    fn new(grids: &[Grid]) -> Self {
        let read =
            grids.iter().filter_map(|grid| Self::reach(grid, 1, 0..grid.size[1].next_multiple_of(RUN)));
        let columns = Self::span(read.chain(std::iter::once(0..1)));
        Self { images: grids[0].input, left: columns.start, width: columns.len() }
    }

    /// The places along an axis of the image that some of a grid's places read.
    fn reach(grid: &Grid, axis: usize, places: Range<usize>) -> Option<Range<isize>> {
        let at = |place: usize, tap: usize| (place * grid.step[axis]) as isize + grid.taps[tap].offset[axis];
        (!places.is_empty() && !grid.taps.is_empty())
            .then(|| at(places.start, 0)..at(places.end - 1, grid.taps.len() - 1) + 1)
    }

    fn span(ranges: impl Iterator<Item = Range<isize>>) -> Range<isize> {
        ranges.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end)).unwrap_or(0..0)
    }

    /// The floats from the pixel that a result maps to, to each tap.
    fn distances(&self, grid: &Grid) -> Vec<isize> {
        grid.taps
            .iter()
            .map(|tap| (tap.offset[0] * self.width as isize + tap.offset[1]) * LANES as isize)
            .collect()
    }

    /// The elements of an image that `lines` cover.
    fn elements(&self, image: usize, lines: &Range<isize>) -> Range<usize> {
        let [start, end] = [lines.start, lines.end].map(|y| y.clamp(0, self.images.height as isize) as usize);
        self.images.lines(image, start..end)
    }

    /// Copies `lines` of the channels at `source`, and returns where the image's first pixel would be.
    #[inline(always)]
    unsafe fn fill<S: Simd, E: Element>(
        &self,
        simd: S,
        source: *const E,
        image: usize,
        lines: Range<isize>,
        mut target: *mut f32,
    ) -> *const f32 {
        let Self { images, left, width } = *self;
        let origin = target.wrapping_offset(-(lines.start * width as isize + left) * LANES as isize);
        let (zero, before) = (splat(simd, 0.0), left.unsigned_abs());
        let present = images.width.min(width - before);
        for y in lines {
            if (y as usize) < images.height {
                let source = source.add(images.pixel(image, y as usize, 0) * images.channels);
                fill_vectors(zero, target, before * LANES);
                for x in 0..present {
                    store(load(simd, source.add(x * images.channels)), target.add((before + x) * LANES));
                }
                fill_vectors(
                    zero,
                    target.add((before + present) * LANES),
                    (width - before - present) * LANES,
                );
            } else {
                fill_vectors(zero, target, width * LANES);
            }
            target = target.add(width * LANES);
        }
        origin
    }
}

pub struct Depthwise {
    convolution: Convolution,
    plane: Plane,
    grids: Vec<Grid>,
    /// For each grid's taps, the distance in the plane and the number in the kernel.
    taps: Vec<Vec<(isize, usize)>>,
}

/// The lines of a grid that lie among some of the result's.
fn own_lines(grid: &Grid, lines: &Range<usize>) -> Range<usize> {
    let [start, end] =
        [lines.start, lines.end].map(|y| y.saturating_sub(grid.first[0]).div_ceil(grid.spacing[0]));
    start..end
}

impl Depthwise {
    pub fn new(convolution: Convolution) -> Self {
        let grids = Grid::all(&convolution.geometry, convolution.transposed);
        let plane = Plane::new(&grids);
        let taps = |grid| plane.distances(grid).into_iter().zip(Grid::tap_numbers(grid).flatten()).collect();
        Self { taps: grids.iter().map(taps).collect(), convolution, plane, grids }
    }

    /// The lines of the input that some of the result's read.
    fn reads(&self, lines: &Range<usize>) -> Range<isize> {
        Plane::span(self.grids.iter().filter_map(|grid| Plane::reach(grid, 0, own_lines(grid, lines))))
    }

    /// `weights` is `[vector][tap][LANES]`.
    #[inline(always)]
    unsafe fn fill<S: Simd, E: Element>(
        &self,
        simd: S,
        input: *const E,
        weights: *const f32,
        band: &Band,
        worker: &mut Worker,
    ) {
        let Convolution { geometry, transposed, .. } = &self.convolution;
        let (reads, width) = (self.reads(&band.lines), geometry.ends(*transposed).1.width);
        let plane = worker.staging.floats(reads.len() * self.plane.width * LANES);
        let runs_of = |grid: &Grid| own_lines(grid, &band.lines).len() * grid.size[1].div_ceil(RUN);
        worker.ahead.share(band.stride / LANES * self.grids.iter().map(runs_of).sum::<usize>());
        for channel in starts(band.stride) {
            let first = band.channels.start + channel;
            let origin = self.plane.fill(simd, input.add(first), band.image, reads.clone(), plane);
            let weights = weights.add(first * geometry.window.taps());
            for (grid, taps) in self.grids.iter().zip(&self.taps) {
                let (step, pitch) = (grid.step[1] * LANES, grid.spacing[1] * band.stride);
                for line in own_lines(grid, &band.lines) {
                    let y = grid.first[0] + line * grid.spacing[0] - band.lines.start;
                    let source = origin.wrapping_add(line * grid.step[0] * self.plane.width * LANES);
                    let target = band.target.add((y * width + grid.first[1]) * band.stride + channel);
                    for first in (0..grid.size[1].div_ceil(RUN)).map(|run| run * RUN) {
                        worker.ahead.advance(worker.ahead.pace());
                        let source = source.wrapping_add(first * step);
                        let sums = if step == LANES {
                            sum_taps(simd, source, LANES, taps, weights)
                        } else {
                            sum_taps(simd, source, step, taps, weights)
                        };
                        unrolled!(x in [0 1 2 3 4 5 6] under RUN => if first + x < grid.size[1] {
                            store(sums[x], target.add((first + x) * pitch))
                        });
                    }
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn sum_taps<S: Simd>(
    simd: S,
    source: *const f32,
    step: usize,
    taps: &[(isize, usize)],
    weights: *const f32,
) -> [Vector<S>; RUN] {
    let mut sums = [splat(simd, 0.0); RUN];
    for &(distance, number) in taps {
        let (source, weights) = (source.wrapping_offset(distance), load(simd, weights.add(number * LANES)));
        unrolled!(x in [0 1 2 3 4 5 6] under RUN => sums[x] = load(simd, source.add(x * step)).mul_add(weights, sums[x]));
    }
    sums
}

impl Kernel for Depthwise {
    unsafe fn run(&self, context: &mut Context) -> Result<(), Error> {
        let Convolution { geometry, transposed, input, weights, program } = &self.convolution;
        let (frame, channels, taps) = (context.frame, geometry.groups, geometry.window.taps());
        let stored = frame.address::<f32>(*weights);
        let weights = context.common.weights.reserve::<f32>(taps * channels.next_multiple_of(LANES))?;
        for channel in 0..channels {
            let first = weights.at(channel / LANES * LANES * taps + channel % LANES);
            (0..taps).for_each(|tap| *first.add(tap * LANES) = *stored.at(channel * taps + tap));
        }
        let reads = |image: usize, lines: &Range<usize>, ahead: &mut Ahead| {
            ahead.push(frame.span(*input, self.plane.elements(image, &self.reads(lines))));
        };
        bands::run(context, geometry.ends(*transposed).1, program, reads, |band, worker| {
            with_float!(input.storage, E => {
                let input = frame.address::<E>(*input).at(0);
                vectorized!(frame.level, simd => self.fill(simd, input, weights.at(0), band, worker));
            });
        })
    }

    fn method(&self) -> String {
        ", depthwise".into()
    }
}

pub struct DepthwiseGradient {
    operands: WeightGradient,
    plane: Plane,
    grid: Grid,
    distances: Vec<isize>,
    /// The lines of the output that a task sums.
    height: usize,
}

impl DepthwiseGradient {
    pub fn new(operands: WeightGradient) -> Self {
        let grid = Grid::all(&operands.geometry, false).remove(0);
        let plane = Plane::new(std::slice::from_ref(&grid));
        let height = (512 / (plane.width * grid.step[0])).max(4);
        Self { operands, distances: plane.distances(&grid), plane, grid, height }
    }

    /// Adds some lines of one image to `totals`, which are `[vector][tap][LANES]`.
    #[inline(always)]
    unsafe fn add<S: Simd, E: Element, G: Element>(
        &self,
        simd: S,
        (image, gradient): (*const E, *const G),
        (item, lines): (usize, Range<usize>),
        totals: *mut f32,
        worker: &mut Worker,
    ) {
        let (outputs, taps, step) = (self.operands.geometry.output, self.distances.len(), self.grid.step);
        let Some(reads) = Plane::reach(&self.grid, 0, lines.clone()) else { return };
        let plane = worker.staging.floats(reads.len() * self.plane.width * LANES);
        let at_once = if is_avx512(simd) { 9 } else { 5 };
        worker.ahead.share(
            outputs.channels.div_ceil(LANES)
                * taps.div_ceil(at_once)
                * lines.len()
                * outputs.width.div_ceil(RUN),
        );
        for channel in starts(outputs.channels) {
            let origin = self.plane.fill(simd, image.add(channel), item, reads.clone(), plane);
            for first in (0..taps).step_by(at_once) {
                let distances: [_; 9] =
                    std::array::from_fn(|tap| self.distances[(first + tap).min(taps - 1)]);
                let mut sums = [splat(simd, 0.0); 9];
                for y in lines.clone() {
                    let mut source = origin.wrapping_add(y * step[0] * self.plane.width * LANES);
                    let gradient = gradient.add(outputs.pixel(item, y, 0) * outputs.channels + channel);
                    for run in (0..outputs.width.div_ceil(RUN)).map(|run| run_at(outputs.width, RUN, run)) {
                        worker.ahead.advance(worker.ahead.pace());
                        for x in run {
                            keep_loop();
                            let factor = load(simd, gradient.add(x * outputs.channels));
                            unrolled!(tap in [0 1 2 3 4 5 6 7 8] under at_once => {
                                sums[tap] = load(simd, source.wrapping_offset(distances[tap])).mul_add(factor, sums[tap])
                            });
                            source = source.wrapping_add(step[1] * LANES);
                        }
                    }
                }
                unrolled!(tap in [0 1 2 3 4 5 6 7 8] under at_once => if first + tap < taps {
                    let total = totals.add(channel * taps + (first + tap) * LANES);
                    store(load(simd, total) + sums[tap], total)
                });
            }
        }
    }
}

impl Kernel for DepthwiseGradient {
    unsafe fn run(&self, context: &mut Context) -> Result<(), Error> {
        let WeightGradient { geometry, image, gradient, result } = self.operands;
        let (frame, outputs, taps) = (context.frame, geometry.output, self.distances.len());
        let bands: Vec<_> = runs(0..outputs.height, self.height).collect();
        let (count, size) = (outputs.batch * bands.len(), outputs.channels.next_multiple_of(LANES) * taps);
        let band = |index: usize| (index / bands.len(), bands[index % bands.len()].clone());
        // Few enough parts that their sums are small beside the images.
        let each = count.div_ceil(64).max((8 * taps).div_ceil(bands[0].len() * outputs.width));
        let parts = count.div_ceil(each);
        let partials = context.common.partials.reserve::<f32>(parts * size)?;
        context.team.run(parts, |part, worker| {
            let totals = partials.at(part * size);
            totals.write_bytes(0, size);
            for index in run_at(count, each, part) {
                worker.ahead.clear();
                if let Some((item, lines)) = (index + 1 < count).then(|| band(index + 1)) {
                    let reads = Plane::reach(&self.grid, 0, lines.clone()).unwrap_or(0..0);
                    worker.ahead.push(frame.span(image, self.plane.elements(item, &reads)));
                    worker.ahead.push(frame.span(gradient, outputs.lines(item, lines)));
                }
                with_float!(image.storage, E => with_float!(gradient.storage, G => {
                    let operands = (frame.address::<E>(image).at(0).cast_const(), frame.address::<G>(gradient).at(0).cast_const());
                    vectorized!(frame.level, simd => self.add(simd, operands, band(index), totals, worker));
                }));
            }
        });
        let (result, kernel) = (frame.address::<f32>(result), geometry.window.taps());
        context.team.run_items(outputs.channels.div_ceil(LANES), 256 / (parts * taps).max(1), |vector, _| {
            let channels = run_at(outputs.channels, LANES, vector);
            // On a very small image some taps read nothing but padding.
            result.at(channels.start * kernel).write_bytes(0, channels.len() * kernel);
            for (tap, number) in self.grid.tap_numbers().flatten().enumerate() {
                let mut sums = [0.0; LANES];
                for part in 0..parts {
                    let terms = partials
                        .at(part * size + (vector * taps + tap) * LANES)
                        .cast::<[f32; LANES]>()
                        .read();
                    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
                }
                channels
                    .clone()
                    .zip(sums)
                    .for_each(|(channel, sum)| *result.at(channel * kernel + number) = sum);
            }
        });
        Ok(())
    }

    fn method(&self) -> String {
        ", depthwise".into()
    }
}
