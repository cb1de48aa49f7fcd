//! Gathers what the taps of a window read into the rows of a matrix, a few rows at a time.

use std::collections::BTreeMap;
use std::ops::Range;

use tapetum_graph::Window;

use super::Geometry;
use crate::bands::Images;
use crate::fused::Rows;
use crate::simd::*;

/// A grid of results that all have the same taps.
///
/// A forward convolution is one grid. A transposed one of stride `s` is `s × s` interleaved grids,
/// so that no zero is ever multiplied. Results with few channels are packed:
/// a row then stands for several that lie side by side, and has the taps of them all.
pub struct Grid {
    pub input: Images,
    /// The channels of one group.
    channels: usize,
    pub size: [usize; 2],
    /// The step in the input from one row to the next.
    pub step: [usize; 2],
    pub taps: Vec<Tap>,
    /// The results in a row.
    pub pack: usize,
    result: Images,
    /// The place of the first row's first result, and the step to the next row's.
    pub first: [usize; 2],
    pub spacing: [usize; 2],
}

pub struct Tap {
    /// Where it reads for the first row.
    pub offset: [isize; 2],
    /// Its number in the kernel, for each of a row's results that uses it.
    pub numbers: Vec<Option<usize>>,
}

/// The results to pack in a row.
fn pack(geometry: &Geometry, transposed: bool) -> usize {
    let ((input, result), Window { kernel, stride, .. }) = (geometry.ends(transposed), geometry.window);
    let divides = |pack: &usize| geometry.groups == 1 && result.width.is_multiple_of(*pack);
    if transposed && stride[1] > 1 {
        // Packing interleaved grids also lets the results be written in whole lines.
        return Some(stride[1])
            .filter(|pack| divides(pack) && pack * result.channels <= 2 * LANES)
            .unwrap_or(1);
    }
    // Roughly the cycles of a result: a row costs some whatever its size, but a wider one multiplies more zeros.
    let cost = |&pack: &usize| {
        let depth = kernel[0] * (kernel[1] + (pack - 1) * stride[1]) * input.channels;
        let panels = (pack * result.channels).div_ceil(LANES);
        (240 + 30 * kernel[0] + 4 * depth * panels) / pack + pack
    };
    let fits = |pack: &usize| kernel[1] > 1 && pack * result.channels <= 4 * LANES;
    (1..=8).filter(divides).filter(fits).min_by_key(cost).unwrap_or(1)
}

/// Elements that follow each other in both the input and a row.
struct Run {
    /// From the pixel that the result's position maps to.
    source: isize,
    target: usize,
    length: usize,
    tap: [isize; 2],
    /// Whether it lies to the left or the right of the image, and so is zeros.
    is_beside: bool,
}

/// How to gather a range of a grid's depth.
pub struct Gather {
    /// For rows that read nothing beside the image.
    joined: Vec<Run>,
    /// The grid's columns for which that holds.
    inside: Range<usize>,
    /// For each of the other columns.
    edges: Vec<Vec<Run>>,
}

impl Grid {
    pub fn all(geometry: &Geometry, transposed: bool) -> Vec<Self> {
        Self::with_pack(geometry, transposed, pack(geometry, transposed))
    }

    /// The rows of a dense matrix.
    pub fn of_matrix(rows: usize, depth: usize) -> Vec<Self> {
        let line = [1, depth, 1, rows];
        Self::with_pack(&Geometry::new(Window::new(1), 1, &line, &line), false, 1)
    }

    fn with_pack(geometry: &Geometry, transposed: bool, pack: usize) -> Vec<Self> {
        let (window, (input, result)) = (geometry.window, geometry.ends(transposed));

        let mut spacing = if transposed { window.stride } else { [1, 1] };
        spacing[1] = spacing[1].max(pack);
        let step = [0, 1].map(|axis| {
            if transposed { spacing[axis] / window.stride[axis] } else { spacing[axis] * window.stride[axis] }
        });
        let lengths = [[input.height, result.height], [input.width, result.width]];
        // The size of a grid along an axis and, by ascending offset, the taps of `count` results.
        let along = |axis: usize, first: usize, count: usize| {
            let (size, stride) =
                ((lengths[axis][1] - first).div_ceil(spacing[axis]), window.stride[axis] as isize);
            // On a very small image some taps read nothing but padding.
            let useful = -(((size - 1) * step[axis]) as isize)..lengths[axis][0] as isize;
            let mut taps = BTreeMap::new();
            for (result, tap) in
                (0..count).flat_map(|result| (0..window.kernel[axis]).map(move |tap| (result, tap)))
            {
                let (place, shift) = (
                    (first + result) as isize,
                    (tap * window.dilation[axis]) as isize - window.padding[axis] as isize,
                );
                let offset = if transposed { (place - shift) / stride } else { place * stride + shift };
                if useful.contains(&offset) && (!transposed || (place - shift) % stride == 0) {
                    taps.entry(offset).or_insert_with(|| vec![None; count])[result] = Some(tap);
                }
            }
            (size, taps)
        };
        let mut grids = Vec::new();
        for top in 0..spacing[0].min(result.height) {
            for left in (0..spacing[1].min(result.width)).step_by(pack) {
                let ((height, lines), (width, columns)) = (along(0, top, 1), along(1, left, pack));
                let mut taps = Vec::new();
                for ((&y, line), (&x, column)) in
                    lines.iter().flat_map(|line| columns.iter().map(move |column| (line, column)))
                {
                    let numbers =
                        column.iter().map(|&tap| Some(line[0]? * window.kernel[1] + tap?)).collect();
                    taps.push(Tap { offset: [y, x], numbers });
                }
                let (channels, size) = (input.channels / geometry.groups, [height, width]);
                grids.push(Self {
                    input,
                    channels,
                    size,
                    step,
                    taps,
                    pack,
                    result,
                    first: [top, left],
                    spacing,
                });
            }
        }
        grids
    }

    /// The numbers of every tap, one after another.
    pub fn tap_numbers(&self) -> impl Iterator<Item = Option<usize>> {
        self.taps.iter().flat_map(|tap| tap.numbers.iter().copied())
    }

    pub fn rows(&self) -> usize {
        self.input.batch * self.size[0] * self.size[1]
    }

    pub fn depth(&self) -> usize {
        self.taps.len() * self.channels
    }

    /// Whether each row is a pixel of the input, in order, so that nothing needs gathering.
    pub fn is_plain(&self) -> bool {
        let is_whole = self.size == [self.input.height, self.input.width] && self.step == [1, 1];
        is_whole && matches!(self.taps[..], [Tap { offset: [0, 0], .. }])
    }

    /// The rows that are best kept together: a line, if grids take turns with lines.
    pub fn unit(&self) -> usize {
        if self.spacing[0] > 1 && self.size[1] <= 24 { self.size[1] } else { 1 }
    }

    /// The pixels of the result that `rows` are, in order.
    pub fn result_pixels(&self, rows: Range<usize>) -> impl Iterator<Item = Rows> {
        let ([height, width], [top, left], spacing) = (self.size, self.first, self.spacing);
        let (mut rest, pack) = (rows, self.pack);
        std::iter::from_fn(move || {
            if rest.is_empty() || spacing == [1, pack] {
                let Range { start, end } = std::mem::take(&mut rest);
                return (start < end).then(|| Rows::run(start * pack..end * pack));
            }
            let (line, x) = (rest.start / width, rest.start % width);
            let count = rest.len().min(width - x);
            let start =
                self.result.pixel(line / height, top + line % height * spacing[0], left + x * spacing[1]);
            let is_even = height * spacing[0] == self.result.height;
            let room = if is_even { usize::MAX } else { height - line % height };
            let lines = if count == width { room.min(rest.len() / width) } else { 1 };
            rest.start += lines * count;
            let (pitch, spacing) = (spacing[0] * self.result.width, spacing[1] / pack);
            Some(Rows { start, lines, length: count * pack, pitch, spacing })
        })
    }

    /// Roughly the elements of the input that `rows` are the first to read, unless the taps skip most.
    pub fn reads(&self, rows: &Range<usize>) -> Range<usize> {
        let ([height, width], last) =
            (self.size, self.taps.last().map_or(0, |tap| tap.offset[0].max(0) as usize));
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
            self.taps.iter().enumerate().filter_map(|(index, &Tap { offset: tap, .. })| {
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
                    is_beside: false,
                })
            })
        };
        let joined = |column: Option<usize>| {
            let mut joined: Vec<Run> = Vec::new();
            for run in runs() {
                let x = column.map(|column| (column * self.step[1]).wrapping_add_signed(run.tap[1]));
                let is_beside = x.is_some_and(|x| x >= self.input.width);
                match joined.last_mut() {
                    Some(last)
                        if (last.tap[0], last.is_beside) == (run.tap[0], is_beside)
                            && last.source + last.length as isize == run.source =>
                    {
                        last.length += run.length
                    }
                    _ => joined.push(Run { is_beside, ..run }),
                }
            }
            joined
        };
        let offsets = || runs().map(|run| run.tap[1]);
        let bounds =
            [-offsets().min().unwrap_or(0), self.input.width as isize - offsets().max().unwrap_or(0)];
        let [start, end] = bounds.map(|x| (x.max(0) as usize).div_ceil(self.step[1]));
        let inside = start..end.max(start);
        let edges =
            (0..self.size[1]).filter(|column| !inside.contains(column)).map(Some).map(joined).collect();
        Gather { joined: joined(None), inside, edges }
    }

    /// Writes `rows`, `stride` apart, from the group whose first channel is at `input`. Up to a
    /// cache line after each row is overwritten too.
    #[inline(always)]
    pub unsafe fn gather<S: Simd, E: Element, G: Gathered>(
        &self,
        simd: S,
        gather: &Gather,
        input: *const E,
        rows: Range<usize>,
        mut target: *mut G,
        stride: usize,
    ) {
        let (images, step, [height, width]) = (self.input, self.step, self.size);
        let pitch = step[1] * images.channels;
        macro_rules! clear {
            ($target:expr, $length:expr) => {
                fill_vectors(splat(simd, 0.0), $target.cast(), ($length * size_of::<G>()).div_ceil(4))
            };
        }
        let (mut image, mut line, mut first) =
            (rows.start / width / height, rows.start / width % height, rows.start % width);
        let mut remaining = rows.len();
        while remaining > 0 {
            let (y, end) = (line * step[0], width.min(first + remaining));
            let origin = input.wrapping_add(images.pixel(image, y, 0) * images.channels);
            let inside = gather.inside.start.clamp(first, end)..gather.inside.end.clamp(first, end);
            for run in &gather.joined {
                let mut source = origin.wrapping_offset(run.source).wrapping_add(inside.start * pitch);
                let mut target = target.wrapping_add((inside.start - first) * stride + run.target);
                let (length, is_present) = (run.length, y.wrapping_add_signed(run.tap[0]) < images.height);
                macro_rules! each {
                    ($write:expr) => {
                        for _ in inside.clone() {
                            $write;
                            (source, target) = (source.wrapping_add(pitch), target.wrapping_add(stride));
                        }
                    };
                }
                // With few channels most runs are one cache line, and a loop over them would be most of the work.
                match length * size_of::<G>() {
                    _ if !is_present => each!(clear!(target, length)),
                    ..=64 => each!(G::copy(simd, source, target, 1)),
                    _ => each!(G::copy(simd, source, target, length)),
                }
            }
            for column in (first..inside.start).chain(inside.end..end) {
                let edge = if column < gather.inside.start { column } else { column - gather.inside.len() };
                for run in &gather.edges[edge] {
                    let target = target.add((column - first) * stride + run.target);
                    let source = origin.wrapping_offset(run.source).wrapping_add(column * pitch);
                    if run.is_beside || y.wrapping_add_signed(run.tap[0]) >= images.height {
                        clear!(target, run.length);
                    } else {
                        G::copy(simd, source, target, run.length);
                    }
                }
            }
            (target, remaining) = (target.add((end - first) * stride), remaining - (end - first));
            (image, line, first) = if line + 1 == height { (image + 1, 0, 0) } else { (image, line + 1, 0) };
        }
    }
}
