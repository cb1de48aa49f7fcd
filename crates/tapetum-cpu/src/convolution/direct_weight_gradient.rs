//! Any convolution's weight gradient, as a product summed over pixels.

use std::ops::Range;

use tapetum_graph::Error;

use super::WeightGradient;
use super::patches::{Gather, Grid};
use super::rounds::{Panels, Sizes, Summed, Sums};
use crate::context::{Context, Frame, Worker, run_at, runs};
use crate::executable::{Kernel, Target};
use crate::product::{Format, encode_columns};
use crate::simd::*;

/// The pixels of a block.
const BLOCK: usize = 128;

/// The columns that are encoded together.
const PIECE: usize = 160;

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
        let gathers = runs(0..columns, PIECE).map(|columns| grid.plan_gather(columns)).collect();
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

impl Summed for Work<'_> {
    fn pieces(&self) -> usize {
        self.kernel.gathers.len() + self.kernel.sizes.filters.div_ceil(PIECE)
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
        let encode = |first_panel: usize, columns: Range<usize>, encode: &dyn Fn(usize, *mut f32)| {
            starts(columns.len()).for_each(|column| {
                encode(column, panels.at(0, first_panel + (columns.start + column) / LANES))
            });
        };
        let stride = ((PIECE.min(sizes.columns.max(sizes.filters)).div_ceil(LANES) + 1) | 1) * LANES;
        let staging = worker.staging.floats(BLOCK * stride);
        let from_staging = |column, panel| {
            encode_columns(level, sizes.format, staging.add(column), stride, rows.len(), panel)
        };
        if let Some(gather) = gathers.get(piece) {
            with_float!(image.storage, E => {
                let image = self.frame.address::<E>(*image).at(self.group * geometry.image.channels / geometry.groups);
                vectorized!(level, simd => grid.gather(simd, gather, image, rows.clone(), staging, stride));
            });
            return encode(sizes.filter_panels(), run_at(sizes.columns, PIECE, piece), &from_staging);
        }
        let (filters, pitch) =
            (run_at(sizes.filters, PIECE, piece - gathers.len()), grid.pack * geometry.output.channels);
        with_float!(gradient.storage, E => {
            let first = self.frame.address::<E>(*gradient).at(rows.start * pitch + self.group * sizes.filters + filters.start);
            if pitch <= PIECE {
                return encode(0, filters, &|column, panel| encode_columns(level, sizes.format, first.add(column), pitch, rows.len(), panel));
            }
            // Going down the columns of long rows would keep hitting the same few cache sets.
            vectorized!(level, simd => for row in 0..rows.len() {
                copy_vectors(simd, first.add(row * pitch), staging.add(row * stride), filters.len());
            });
            encode(0, filters, &from_staging);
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
                let values = load(simd, sums.start.add(index * sums.filter_stride + column));
                sums.write(values, target.add(column), column);
            }
        });
    }
}
