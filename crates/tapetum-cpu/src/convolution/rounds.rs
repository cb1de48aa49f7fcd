//! Sums a weight gradient over a whole batch, a round at a time.
//!
//! The summed axis is the batch's pixels or tiles, cut into blocks. In a round all threads encode
//! some blocks of both sides into shared panels, and then each multiplies them for its own part of
//! the weights. No thread keeps a copy of the gradient, and the order of sums is fixed.

use std::ops::Range;

use tapetum_graph::Error;

use crate::context::{Context, Worker, run_at, runs};
use crate::memory::Shared;
use crate::product::{Format, Left, Product};
use crate::simd::{ExtractToken, LANES, Simd, Vector, load, store, store_first};

/// The floats of a round, which should stay in the last-level cache.
const ROUND: usize = 1 << 20;

/// The sizes of a sum. Filters come from the output's gradient, and columns from the image.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub format: Format,
    pub blocks: usize,
    /// The most terms that a block has.
    pub depth: usize,
    /// The number of separate products.
    pub positions: usize,
    pub filters: usize,
    pub columns: usize,
}

/// The panels of one block, as `[position][panel]`, with the filters' panels first.
#[derive(Clone, Copy)]
pub struct Panels {
    start: Shared<f32>,
    size: usize,
    count: usize,
}

impl Panels {
    #[inline(always)]
    pub fn at(&self, position: usize, panel: usize) -> *mut f32 {
        self.start.at((position * self.count + panel) * self.size)
    }
}

/// A round's sums for part of the weights, as `[position][filter][column]`.
pub struct Sums {
    pub start: *const f32,
    pub position_stride: usize,
    pub filter_stride: usize,
    pub filters: Range<usize>,
    pub columns: Range<usize>,
    /// Whether an earlier round has written the gradient.
    pub accumulate: bool,
}

impl Sums {
    /// Writes or adds the lanes of the vector at `column` that the weights have.
    #[inline(always)]
    pub unsafe fn write<S: Simd>(&self, values: Vector<S>, target: *mut f32, column: usize) {
        let lanes = self.columns.len() - column;
        if !self.accumulate {
            store_first(values, target, lanes);
        } else if lanes >= LANES {
            store(values + load(values.token(), target), target);
        } else {
            // The floats after these may be another task's.
            (0..lanes).for_each(|lane| *target.add(lane) += values[lane]);
        }
    }
}

pub trait Summed: Sync {
    /// The pieces that a block is encoded in.
    fn pieces(&self) -> usize;

    fn depth(&self, block: usize, position: usize) -> usize;

    unsafe fn encode(&self, block: usize, piece: usize, panels: Panels, worker: &mut Worker);

    /// Moves sums into the gradient.
    unsafe fn deliver(&self, sums: &Sums);
}

impl Sizes {
    pub fn filter_panels(&self) -> usize {
        self.filters.div_ceil(LANES)
    }

    pub fn column_panels(&self) -> usize {
        self.columns.div_ceil(LANES)
    }

    /// The panels of each side that a task multiplies: as many as leave every thread some tasks.
    fn task_panels(&self, threads: usize) -> [usize; 2] {
        let tasks = |[filters, columns]: &[usize; 2]| {
            self.filter_panels().div_ceil(*filters) * self.column_panels().div_ceil(*columns)
        };
        let choices = [[4, 4], [2, 4], [1, 4], [1, 2]];
        let fits = |panels: &[usize; 2]| self.positions * panels[0] * panels[1] <= 288;
        let even = |panels: &[usize; 2]| tasks(panels) >= 4 * threads || tasks(panels) % threads == 0;
        choices.into_iter().find(|panels| fits(panels) && even(panels)).unwrap_or([1, 1])
    }

    pub unsafe fn run(&self, context: &mut Context, work: &impl Summed) -> Result<(), Error> {
        let (size, count) = (self.format.panel_size(self.depth), self.filter_panels() + self.column_panels());
        let block_size = self.positions * count * size;
        let round_blocks = (ROUND / block_size).max(2).min(self.blocks);
        let start = context.common.encoded.reserve::<f32>(round_blocks * block_size)?;
        let (level, pieces) = (context.frame.level, work.pieces());
        let [task_filters, task_columns] =
            self.task_panels(context.team.threads()).map(|panels| panels * LANES);
        let filter_tasks = self.filters.div_ceil(task_filters);
        for round in runs(0..self.blocks, round_blocks) {
            let panels =
                |block: usize| Panels { start: start.skip((block - round.start) * block_size), size, count };
            context.team.run(round.len() * pieces, |task, worker| {
                let block = round.start + task / pieces;
                work.encode(block, task % pieces, panels(block), worker);
            });
            context.team.run(filter_tasks * self.columns.div_ceil(task_columns), |task, worker| {
                let filters = run_at(self.filters, task_filters, task % filter_tasks);
                let columns = run_at(self.columns, task_columns, task / filter_tasks);
                let right = |block, position| {
                    panels(block).at(position, self.filter_panels() + columns.start / LANES)
                };
                let position_stride = task_filters * task_columns + LANES;
                let sums = worker.sums.floats(self.positions * position_stride);
                for (position, block) in
                    (0..self.positions).flat_map(|position| round.clone().map(move |block| (position, block)))
                {
                    let following = if block + 1 < round.end {
                        right(block + 1, position)
                    } else {
                        right(round.start, position + 1)
                    };
                    for rows in runs(filters.clone(), LANES) {
                        let product = Product {
                            format: self.format,
                            depth: work.depth(block, position),
                            left: Left::panel(panels(block).at(position, rows.start / LANES), rows.len()),
                            right: right(block, position),
                            panel_size: size,
                            panels: columns.len().div_ceil(LANES),
                            next_right: following,
                            sums: sums.add(
                                position * position_stride + (rows.start - filters.start) * task_columns,
                            ),
                            sums_stride: task_columns,
                            accumulate: block > round.start,
                        };
                        product.run(level);
                    }
                }
                let accumulate = round.start > 0;
                work.deliver(&Sums {
                    start: sums,
                    position_stride,
                    filter_stride: task_columns,
                    filters,
                    columns,
                    accumulate,
                });
            });
        }
        Ok(())
    }
}
