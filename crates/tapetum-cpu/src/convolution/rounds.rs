//! Sums a weight gradient over a whole batch, a round at a time.
//!
//! The summed axis is the batch's pixels or tiles, cut into blocks, and the blocks are dealt into
//! rounds. With small weights each thread takes whole rounds, and shares nothing until their
//! results are added. With large ones all threads encode a round together, and each multiplies it
//! for its own part of the weights. Both ways add the same numbers in the same order.

use std::ops::Range;

use fearless_simd::Level;
use tapetum_graph::Error;

use crate::ahead::Ahead;
use crate::context::{Context, Worker, run_at, runs};
use crate::memory::Shared;
use crate::product::{Format, Left, Product};
use crate::simd::{ExtractToken, LANES, Simd, Vector, load, store, store_first};

/// The most floats that the encoded blocks of a round take.
const LARGEST_ROUND: usize = 12 << 20;

/// The most sums that a thread can run through for every block.
const SMALL_SUMS: usize = 600 << 10;

/// The filters of a product. They stay in the first-level cache, beside four panels of columns.
const FILTERS_AT_ONCE: usize = 4 * LANES;

/// The sizes of a sum. Filters come from the output's gradient, and columns from the image.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub format: Format,
    pub blocks: usize,
    /// The most terms that a block has.
    pub depth: usize,
    /// The number of separate products.
    pub positions: usize,
    /// The weights that come from one filter and column.
    pub taps: usize,
    pub filters: usize,
    pub columns: usize,
}

/// The panels of one block, as `[position][panel]`, with the filters' panels first.
#[derive(Clone, Copy)]
pub struct Panels {
    start: Shared<f32>,
    pub size: usize,
    pub position_size: usize,
}

impl Panels {
    #[inline(always)]
    pub fn at(&self, position: usize, panel: usize) -> *mut f32 {
        self.start.at(position * self.position_size + panel * self.size)
    }
}

/// A round's sums for part of the weights, as `[position][filter][column]`.
pub struct Sums {
    pub start: *mut f32,
    pub position_stride: usize,
    pub filter_stride: usize,
    pub filters: Range<usize>,
    pub columns: Range<usize>,
    /// The whole gradient, and whether an earlier round has written it.
    pub target: *mut f32,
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

    /// Roughly the addresses that encoding a block reads.
    fn reads(&self, block: usize) -> [Range<usize>; 2];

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

    fn sums(&self) -> usize {
        self.positions * self.filter_panels() * self.column_panels() * LANES * LANES
    }

    pub fn panel_size(&self) -> usize {
        self.format.panel_size(self.depth)
    }

    fn panels(&self, start: *mut f32) -> Panels {
        Panels { start: Shared::new(start), size: self.panel_size(), position_size: self.position_size() }
    }

    /// An odd number of vectors spreads the positions over the cache sets.
    fn position_size(&self) -> usize {
        ((self.filter_panels() + self.column_panels()) * self.panel_size()) | LANES
    }

    fn block_size(&self) -> usize {
        self.positions * self.position_size()
    }

    /// A power of two, which most thread counts divide.
    fn rounds(&self) -> usize {
        let needed = (self.blocks * self.block_size()).div_ceil(LARGEST_ROUND);
        // Each round's result should be much smaller than what it was made from.
        let affordable = self.blocks * self.block_size() / (4 * self.taps * self.filters * self.columns);
        let wanted =
            if self.sums() <= SMALL_SUMS { 1 << affordable.clamp(1, 64).min(self.blocks).ilog2() } else { 1 };
        needed.max(wanted).min(self.blocks)
    }

    /// Writes the gradient to `result`.
    pub unsafe fn run(
        &self,
        context: &mut Context,
        work: &impl Summed,
        result: Shared<f32>,
    ) -> Result<(), Error> {
        let (rounds, threads) = (self.rounds(), context.team.threads());
        let round = |index: usize| self.blocks * index / rounds..self.blocks * (index + 1) / rounds;
        if self.sums() > SMALL_SUMS || rounds < 4 * threads && !rounds.is_multiple_of(threads) {
            return (0..rounds).try_for_each(|index| self.together(context, work, round(index), result));
        }
        let (level, size) = (context.frame.level, self.taps * self.filters * self.columns);
        let partials = context.common.partials.reserve::<f32>((rounds - 1) * size)?;
        context.team.run(rounds, |index, worker| {
            let target = index.checked_sub(1).map_or(result.at(0), |partial| partials.at(partial * size));
            self.alone(level, work, round(index), target, worker);
        });
        const RUN: usize = 1024;
        context.team.run_items(size.div_ceil(RUN), 32 / rounds, |run, _| {
            let run = run_at(size, RUN, run);
            let sums = std::slice::from_raw_parts_mut(result.at(run.start), run.len());
            for partial in 0..rounds - 1 {
                let terms = std::slice::from_raw_parts(partials.at(partial * size + run.start), run.len());
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            }
        });
        Ok(())
    }

    /// Sums a round on one thread, a block at a time.
    unsafe fn alone(
        &self,
        level: Level,
        work: &impl Summed,
        round: Range<usize>,
        target: *mut f32,
        worker: &mut Worker,
    ) {
        let panels = self.panels(worker.encoded.floats(self.block_size()));
        let sums = self.start_sums(0..self.filters, 0..self.columns, target, false, worker);
        for block in round.clone() {
            (0..work.pieces()).for_each(|piece| work.encode(block, piece, panels, worker));
            worker.ahead.clear();
            if block + 1 < self.blocks {
                work.reads(block + 1).into_iter().for_each(|addresses| worker.ahead.push(addresses));
            }
            worker.ahead.spread(self.positions * self.filters, self.column_panels());
            for position in 0..self.positions {
                let terms = Terms {
                    panels,
                    position,
                    depth: work.depth(block, position),
                    next: (panels, position + 1),
                };
                self.multiply(level, terms, &sums, block > round.start, &mut worker.ahead);
            }
        }
        work.deliver(&sums);
    }

    /// Sums a round on all threads.
    unsafe fn together(
        &self,
        context: &mut Context,
        work: &impl Summed,
        round: Range<usize>,
        result: Shared<f32>,
    ) -> Result<(), Error> {
        let (level, pieces) = (context.frame.level, work.pieces());
        let encoded = context.common.encoded.reserve::<f32>(round.len() * self.block_size())?;
        let panels = |block: usize| self.panels(encoded.at((block - round.start) * self.block_size()));
        context.team.run(round.len() * pieces, |task, worker| {
            let block = round.start + task / pieces;
            work.encode(block, task % pieces, panels(block), worker);
        });
        let [filters, columns] = self.task_panels(context.team.threads()).map(|panels| panels * LANES);
        let filter_tasks = self.filters.div_ceil(filters);
        context.team.run(filter_tasks * self.columns.div_ceil(columns), |task, worker| {
            let (filters, columns) = (
                run_at(self.filters, filters, task % filter_tasks),
                run_at(self.columns, columns, task / filter_tasks),
            );
            let sums = self.start_sums(filters, columns, result.at(0), round.start > 0, worker);
            for position in 0..self.positions {
                for block in round.clone() {
                    let next = if block + 1 < round.end {
                        (panels(block + 1), position)
                    } else {
                        (panels(round.start), position + 1)
                    };
                    let left = [sums.filters.start / LANES, sums.filters.end.div_ceil(LANES)]
                        .map(|panel| next.0.at(next.1, panel).addr());
                    worker.ahead.clear();
                    worker.ahead.push(left[0]..left[1]);
                    worker.ahead.spread(sums.filters.len(), sums.columns.len().div_ceil(LANES));
                    let terms =
                        Terms { panels: panels(block), position, depth: work.depth(block, position), next };
                    self.multiply(level, terms, &sums, block > round.start, &mut worker.ahead);
                }
            }
            work.deliver(&sums);
        });
        Ok(())
    }

    fn start_sums(
        &self,
        filters: Range<usize>,
        columns: Range<usize>,
        target: *mut f32,
        accumulate: bool,
        worker: &mut Worker,
    ) -> Sums {
        // Odd numbers of vectors spread rows and positions over the cache sets.
        let filter_stride = (columns.len().div_ceil(LANES) | 1) * LANES;
        let position_stride = (filters.len() | 1) * filter_stride;
        let start = worker.sums.floats(self.positions * position_stride);
        Sums { start, position_stride, filter_stride, filters, columns, target, accumulate }
    }

    unsafe fn multiply(&self, level: Level, terms: Terms, sums: &Sums, accumulate: bool, ahead: &mut Ahead) {
        let Terms { panels, position, depth, next } = terms;
        let right = self.filter_panels() + sums.columns.start / LANES;
        for rows in runs(sums.filters.clone(), FILTERS_AT_ONCE) {
            let product = Product {
                format: self.format,
                depth,
                left: Left::panels(panels.at(position, rows.start / LANES), panels.size, rows.len()),
                right: panels.at(position, right),
                panel_size: panels.size,
                panels: sums.columns.len().div_ceil(LANES),
                next_right: if rows.end == sums.filters.end {
                    next.0.at(next.1, right)
                } else {
                    panels.at(position, right)
                },
                sums: sums.start.add(
                    position * sums.position_stride + (rows.start - sums.filters.start) * sums.filter_stride,
                ),
                sums_stride: sums.filter_stride,
                accumulate,
                may_split: self.columns <= LANES,
            };
            product.run(level, ahead);
        }
    }
}

/// One position of one block, and the one that follows it.
struct Terms {
    panels: Panels,
    position: usize,
    depth: usize,
    next: (Panels, usize),
}
