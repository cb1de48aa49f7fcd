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
            (geometry.output.channels / geometry.groups, grid.depth(), BLOCK.min(grid.rows()));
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
        let (frame, size) = (context.frame, self.sizes.filters * self.sizes.columns);
        let result = frame.address::<f32>(self.operands.result);
        (0..self.operands.geometry.groups).try_for_each(|group| {
            self.sizes.run(context, &Work { kernel: self, frame, group }, result.skip(group * size))
        })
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
        let stride = PIECE + LANES;
        let staging = worker.staging.floats(BLOCK * stride);
        let (first_panel, columns) = if let Some(gather) = gathers.get(piece) {
            with_float!(image.storage, E => {
                let image = self.frame.address::<E>(*image).at(self.group * geometry.image.channels / geometry.groups);
                vectorized!(level, simd => grid.gather(simd, gather, image, rows.clone(), staging, stride));
            });
            (sizes.filter_panels(), run_at(sizes.columns, PIECE, piece))
        } else {
            let filters = run_at(sizes.filters, PIECE, piece - gathers.len());
            with_float!(gradient.storage, E => {
                let gradient = self.frame.address::<E>(*gradient).at(self.group * sizes.filters + filters.start);
                vectorized!(level, simd => for (index, row) in rows.clone().enumerate() {
                    copy_vectors(simd, gradient.add(row * geometry.output.channels), staging.add(index * stride), filters.len());
                });
            });
            (0, filters)
        };
        for column in starts(columns.len()) {
            let panel = panels.at(0, first_panel + (columns.start + column) / LANES);
            encode_columns(level, sizes.format, staging.add(column), stride, rows.len(), panel);
        }
    }

    fn reads(&self, block: usize) -> [Range<usize>; 2] {
        let DirectGradient { operands: WeightGradient { geometry, image, gradient, .. }, grid, .. } =
            self.kernel;
        let (rows, filters) = (run_at(grid.rows(), BLOCK, block), geometry.output.channels);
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
