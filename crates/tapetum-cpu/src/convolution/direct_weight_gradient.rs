//! Any convolution's weight gradient, as a product summed over pixels.

use std::ops::Range;

use tapetum_graph::{Error, Storage};

use super::WeightGradient;
use super::patches::{Gather, Grid};
use super::rounds::{Panels, Sizes, Summed, Sums};
use crate::context::{Context, Frame, Operand, Worker, run_at, runs};
use crate::executable::{Kernel, Target};
use crate::product::{Format, HEAD, encode_panels, halves_to_integers, interleave_rows};
use crate::simd::*;

/// The pixels of a block.
const BLOCK: usize = 128;

/// Whether an operand is laid out as `bf16` first, whatever it becomes then.
fn goes_by_halves(format: Format, operand: Operand) -> bool {
    format == Format::Bf16 || format.is_integer() && operand.storage == Storage::Bf16
}

/// The columns that are encoded together. Floats are measured all rows at once, which must stay in the cache.
fn piece_size(format: Format, operand: Operand) -> usize {
    if goes_by_halves(format, operand) { 512 } else { 160 }
}

pub struct DirectGradient {
    operands: WeightGradient,
    grid: Grid,
    gathers: Vec<Gather>,
    sizes: Sizes,
}

impl DirectGradient {
    pub fn new(operands: WeightGradient, target: Target) -> Self {
        let geometry = operands.geometry;
        let grid = Grid::all(&geometry, false).remove(0);
        let (filters, columns, depth) =
            (grid.pack * geometry.output.channels / geometry.groups, grid.depth(), BLOCK.min(grid.rows()));
        let format = Format::for_plain(target, depth, filters.min(columns));
        let sizes = Sizes {
            format,
            blocks: grid.rows().div_ceil(BLOCK),
            depth,
            positions: 1,
            taps: 1,
            filters,
            columns,
        };
        let gathers = runs(0..columns, piece_size(format, operands.image))
            .map(|columns| grid.plan_gather(columns))
            .collect();
        Self { operands, grid, gathers, sizes }
    }
}

impl Kernel for DirectGradient {
    unsafe fn run(&self, context: &mut Context) -> Result<(), Error> {
        let WeightGradient { geometry, result, .. } = self.operands;
        let (frame, result, taps) =
            (context.frame, context.frame.address::<f32>(result), geometry.window.taps());
        let (Sizes { filters, columns, .. }, pack) = (self.sizes, self.grid.pack);
        let is_plain = pack == 1 && self.grid.taps.len() == taps;
        let sums = if is_plain {
            result
        } else {
            context.common.weights.reserve(geometry.groups * filters * columns)?
        };
        for group in (0..geometry.groups).filter(|_| columns > 0) {
            self.sizes.run(
                context,
                &Work { kernel: self, frame, group },
                sums.skip(group * filters * columns),
            )?;
        }
        if !is_plain {
            // The grid's taps are not the kernel's: some are packed, or were left out.
            let (channels, filters) = (geometry.image.channels / geometry.groups, geometry.output.channels);
            context.team.run_items(filters, (1 << 14) / (taps * channels), |filter, _| {
                let weights =
                    std::slice::from_raw_parts_mut(result.at(filter * taps * channels), taps * channels);
                weights.fill(0.0);
                for (index, number) in self.grid.tap_numbers().enumerate() {
                    let Some(number) = number else { continue };
                    let part = sums.at((index % pack * filters + filter) * columns + index / pack * channels);
                    let part = std::slice::from_raw_parts(part, channels);
                    weights[number * channels..]
                        .iter_mut()
                        .zip(part)
                        .for_each(|(weight, term)| *weight += term);
                }
            });
        }
        Ok(())
    }

    fn method(&self) -> String {
        self.sizes.format.describe("direct")
    }
}

struct Work<'a> {
    kernel: &'a DirectGradient,
    frame: Frame<'a>,
    group: usize,
}

/// Room for a block's rows of floats, and their stride, which spreads a column over the cache sets.
fn staging(columns: usize, worker: &mut Worker) -> (*mut f32, usize) {
    let stride = ((columns.div_ceil(LANES) + 1) | 1) * LANES;
    (worker.staging.floats(BLOCK * stride), stride)
}

impl Work<'_> {
    /// Encodes rows that lie `pitch` apart, as the panels from `panel` on.
    unsafe fn encode_matrix(
        &self,
        operand: Operand,
        pitch: usize,
        shape @ [rows, columns]: [usize; 2],
        panel: *mut f32,
        worker: &mut Worker,
    ) {
        let (level, sizes) = (self.frame.level, &self.kernel.sizes);
        with_float!(operand.storage, E => {
            let source = self.frame.address::<E>(operand).at(0);
            if goes_by_halves(sizes.format, operand) {
                interleave_rows(level, source, pitch, shape, panel.add(HEAD), sizes.panel_size());
                self.finish_halves(shape, panel);
            } else if pitch <= piece_size(sizes.format, operand) {
                self.encode_panels(source, pitch, shape, panel);
            } else {
                // Going down the columns of long rows would keep hitting the same few cache sets.
                let (staging, stride) = staging(columns, worker);
                vectorized!(level, simd => for row in 0..rows {
                    copy_vectors(simd, source.add(row * pitch), staging.add(row * stride), columns);
                });
                self.encode_panels(staging, stride, shape, panel);
            }
        });
    }

    unsafe fn finish_halves(&self, shape: [usize; 2], panel: *mut f32) {
        let sizes = &self.kernel.sizes;
        if sizes.format.is_integer() {
            halves_to_integers(self.frame.level, sizes.format, shape, panel, sizes.panel_size());
        }
    }

    unsafe fn encode_panels<E: Element>(
        &self,
        source: *const E,
        stride: usize,
        shape: [usize; 2],
        panel: *mut f32,
    ) {
        let sizes = &self.kernel.sizes;
        encode_panels(self.frame.level, sizes.format, source, stride, shape, panel, sizes.panel_size());
    }
}

impl Summed for Work<'_> {
    fn pieces(&self) -> usize {
        let DirectGradient { operands, gathers, sizes, .. } = self.kernel;
        gathers.len() + sizes.filters.div_ceil(piece_size(sizes.format, operands.gradient))
    }

    fn depth(&self, block: usize, _: usize) -> usize {
        run_at(self.kernel.grid.rows(), BLOCK, block).len()
    }

    unsafe fn encode(&self, block: usize, piece: usize, panels: Panels, worker: &mut Worker) {
        let DirectGradient {
            operands: WeightGradient { geometry, image, gradient, .. },
            grid,
            gathers,
            sizes,
        } = self.kernel;
        let (level, rows) = (self.frame.level, run_at(grid.rows(), BLOCK, block));
        let Some(gather) = gathers.get(piece) else {
            let filters = run_at(sizes.filters, piece_size(sizes.format, *gradient), piece - gathers.len());
            let pitch = grid.pack * geometry.output.channels;
            let offset = gradient.offset + rows.start * pitch + self.group * sizes.filters + filters.start;
            let (source, panel) = (Operand { offset, ..*gradient }, panels.at(0, filters.start / LANES));
            return self.encode_matrix(source, pitch, [rows.len(), filters.len()], panel, worker);
        };
        let (columns, pitch) =
            (run_at(sizes.columns, piece_size(sizes.format, *image), piece), geometry.image.channels);
        let offset = image.offset + self.group * pitch / geometry.groups;
        let panel = panels.at(0, sizes.filter_panels() + columns.start / LANES);
        if grid.is_plain() {
            let source = Operand { offset: offset + rows.start * pitch + columns.start, ..*image };
            return self.encode_matrix(source, pitch, [rows.len(), columns.len()], panel, worker);
        }
        let by_halves = goes_by_halves(sizes.format, *image);
        with_float!(image.storage, E => {
            let image = self.frame.address::<E>(Operand { offset, ..*image }).at(0);
            if by_halves {
                const AT_ONCE: usize = 16;
                let stride = columns.len().next_multiple_of(PAIR) + PAIR;
                let staging = worker.staging.floats(AT_ONCE * stride / 2).cast::<Bf16>();
                for some in runs(rows.clone(), AT_ONCE) {
                    let (words, shape) = (panel.add(HEAD + (some.start - rows.start) / 2 * LANES), [some.len(), columns.len()]);
                    vectorized!(level, simd => grid.gather(simd, gather, image, some, staging, stride));
                    interleave_rows(level, staging, stride, shape, words, sizes.panel_size());
                }
                self.finish_halves([rows.len(), columns.len()], panel);
            } else {
                let (staging, stride) = staging(columns.len(), worker);
                vectorized!(level, simd => grid.gather(simd, gather, image, rows.clone(), staging, stride));
                self.encode_panels(staging, stride, [rows.len(), columns.len()], panel);
            }
        });
    }

    fn reads(&self, block: usize) -> [Range<usize>; 2] {
        let DirectGradient { operands: WeightGradient { geometry, image, gradient, .. }, grid, .. } =
            self.kernel;
        let (rows, filters) = (run_at(grid.rows(), BLOCK, block), grid.pack * geometry.output.channels);
        [
            self.frame.span(*image, grid.reads(&rows)),
            self.frame.span(*gradient, rows.start * filters..rows.end * filters),
        ]
    }

    unsafe fn deliver(&self, sums: &Sums) {
        vectorized!(self.frame.level, simd => for (index, filter) in sums.filters.clone().enumerate() {
            let target = sums.target.add(filter * self.kernel.sizes.columns + sums.columns.start);
            for column in starts(sums.columns.len()) {
                prefetch(target.wrapping_add(8 * self.kernel.sizes.columns + column));
                let values = load(simd, sums.start.add(index * sums.filter_stride + column));
                sums.write(values, target.add(column), column);
            }
        });
    }
}
