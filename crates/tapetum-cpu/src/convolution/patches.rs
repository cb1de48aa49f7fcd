//! Gathers what the taps of a window read into the rows of a matrix, a few rows at a time.

use std::ops::Range;

use super::Geometry;
use crate::bands::Images;
use crate::fused::Rows;
use crate::simd::*;

/// A grid of results that all have the same taps.
///
/// A forward convolution is one grid. A transposed one of stride `s` is `s × s` interleaved grids,
/// so that no zero is ever multiplied.
pub struct Grid {
    pub input: Images,
    /// The channels of one group.
    channels: usize,
    size: [usize; 2],
    /// The step in the input from one result to the next.
    step: [usize; 2],
    /// Each tap's number in the kernel, and where it reads for the first result.
    pub taps: Vec<(usize, [isize; 2])>,
    result: Images,
    /// The place of the first result, and the step to the next.
    first: [usize; 2],
    spacing: [usize; 2],
}

/// Elements that follow each other in both the input and a row.
struct Run {
    /// From the pixel that the result's position maps to.
    source: isize,
    target: usize,
    length: usize,
    tap: [isize; 2],
}

/// How to gather a range of a grid's depth.
pub struct Gather {
    by_tap: Vec<Run>,
    /// The same with neighbours joined, for results whose taps are all inside the image.
    joined: Vec<Run>,
    /// The positions for which that holds.
    inside: [Range<isize>; 2],
}

impl Grid {
    pub fn all(geometry: &Geometry, transposed: bool) -> Vec<Self> {
        let (window, (input, result)) = (geometry.window, geometry.ends(transposed));
        let (spacing, step) = if transposed { (window.stride, [1, 1]) } else { ([1, 1], window.stride) };
        let along = |axis: usize, first: usize| {
            let offset = |tap: usize| {
                let forward = (tap * window.dilation[axis]) as isize - window.padding[axis] as isize;
                let (backward, stride) = (first as isize - forward, window.stride[axis] as isize);
                if transposed { (backward % stride == 0).then_some(backward / stride) } else { Some(forward) }
            };
            let mut taps: Vec<_> =
                (0..window.kernel[axis]).filter_map(|tap| Some((tap, offset(tap)?))).collect();
            taps.sort_by_key(|&(_, offset)| offset);
            taps
        };
        let mut grids = Vec::new();
        for top in 0..spacing[0].min(result.height) {
            for left in 0..spacing[1].min(result.width) {
                let columns = along(1, left);
                let row = |(tap, y)| {
                    columns.iter().map(move |&(column, x)| (tap * window.kernel[1] + column, [y, x]))
                };
                let taps = along(0, top).into_iter().flat_map(row).collect();
                let size =
                    [(result.height - top).div_ceil(spacing[0]), (result.width - left).div_ceil(spacing[1])];
                let channels = input.channels / geometry.groups;
                grids.push(Self { input, channels, size, step, taps, result, first: [top, left], spacing });
            }
        }
        grids
    }

    pub fn rows(&self) -> usize {
        self.input.batch * self.size[0] * self.size[1]
    }

    pub fn depth(&self) -> usize {
        self.taps.len() * self.channels
    }

    /// The image, line and column of each row.
    #[inline(always)]
    fn positions(&self, rows: Range<usize>) -> impl Iterator<Item = [usize; 3]> {
        let [height, width] = self.size;
        let mut next = [rows.start / (height * width), rows.start / width % height, rows.start % width];
        rows.map(move |_| {
            let [image, y, x] = next;
            next = match (y + 1 == height, x + 1 == width) {
                (true, true) => [image + 1, 0, 0],
                (false, true) => [image, y + 1, 0],
                (_, false) => [image, y, x + 1],
            };
            [image, y, x]
        })
    }

    /// The pixels of the result that `rows` are, in order.
    pub fn result_pixels(&self, rows: Range<usize>) -> impl Iterator<Item = Rows> {
        let ([height, width], [top, left], spacing) = (self.size, self.first, self.spacing);
        let mut rest = rows;
        std::iter::from_fn(move || {
            let (row, x) = (rest.start, rest.start % width);
            if rest.is_empty() || spacing == [1, 1] {
                return Some(Rows::run(std::mem::take(&mut rest))).filter(|rows| rows.length > 0);
            }
            let lines = rest.len().min(width - x);
            rest.start += lines;
            let start = self.result.pixel(
                row / (height * width),
                top + row / width % height * spacing[0],
                left + x * spacing[1],
            );
            Some(Rows { start, lines, length: 1, pitch: spacing[1] })
        })
    }

    /// Roughly the elements of the input that `rows` are the first to read, unless the taps skip most.
    pub fn reads(&self, rows: &Range<usize>) -> Range<usize> {
        let ([height, width], last) =
            (self.size, self.taps.last().map_or(0, |(_, [y, _])| *y.max(&0) as usize));
        let element = |row: usize| {
            let (y, x) = (row / width % height * self.step[0] + last, row % width * self.step[1]);
            self.input.pixel(row / (height * width), y, x) * self.input.channels
        };
        if self.taps.len() < self.step[0] * self.step[1] {
            0..0
        } else {
            element(rows.start)..element(rows.end)
        }
    }

    pub fn plan_gather(&self, depth: Range<usize>) -> Gather {
        let runs = || {
            self.taps.iter().enumerate().filter_map(|(index, &(_, tap))| {
                let start = depth.start.max(index * self.channels);
                let length = depth
                    .end
                    .min((index + 1) * self.channels)
                    .checked_sub(start)
                    .filter(|&length| length > 0)?;
                let pixel = (tap[0] * self.input.width as isize + tap[1]) * self.input.channels as isize;
                Some(Run {
                    source: pixel + (start - index * self.channels) as isize,
                    target: start - depth.start,
                    length,
                    tap,
                })
            })
        };
        let mut joined: Vec<Run> = Vec::new();
        for run in runs() {
            match joined.last_mut() {
                Some(last) if last.source + last.length as isize == run.source => last.length += run.length,
                _ => joined.push(run),
            }
        }
        let inside = [(0, self.input.height), (1, self.input.width)].map(|(axis, size)| {
            let offsets = || runs().map(|run| run.tap[axis]);
            -offsets().min().unwrap_or(0)..size as isize - offsets().max().unwrap_or(0)
        });
        Gather { by_tap: runs().collect(), joined, inside }
    }

    /// Writes `rows`, `stride` apart, from the group whose first channel is at `input`. Up to a
    /// vector after each row is overwritten too.
    #[inline(always)]
    pub unsafe fn gather<S: Simd, E: Element>(
        &self,
        simd: S,
        gather: &Gather,
        input: *const E,
        rows: Range<usize>,
        mut target: *mut f32,
        stride: usize,
    ) {
        let (images, step) = (self.input, self.step);
        for [image, y, x] in self.positions(rows) {
            let origin = input.wrapping_add(images.pixel(image, y * step[0], x * step[1]) * images.channels);
            let (y, x) = ((y * step[0]) as isize, (x * step[1]) as isize);
            if gather.inside[0].contains(&y) && gather.inside[1].contains(&x) {
                for run in &gather.joined {
                    copy_vectors(
                        simd,
                        origin.wrapping_offset(run.source),
                        target.add(run.target),
                        run.length,
                    );
                }
            } else {
                for run in &gather.by_tap {
                    if ((y + run.tap[0]) as usize) < images.height
                        && ((x + run.tap[1]) as usize) < images.width
                    {
                        copy_vectors(
                            simd,
                            origin.wrapping_offset(run.source),
                            target.add(run.target),
                            run.length,
                        );
                    } else {
                        fill_vectors(splat(simd, 0.0), target.add(run.target), run.length);
                    }
                }
            }
            target = target.add(stride);
        }
    }
}
