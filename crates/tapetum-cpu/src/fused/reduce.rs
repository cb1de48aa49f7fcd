//! Reductions in two levels: `f32` within a part, and `f64` across parts.
//!
//! The parts depend on shapes alone, so the result is the same with any number of threads.

use tapetum_graph::{Binary, Error, Reduction, reference};

use super::Program;
use super::interpret::REGISTER;
use crate::context::{Frame, Team, run_at};
use crate::memory::{Scratch, Shared};
use crate::simd::*;

/// The numbers that a reduction keeps for a column. A part's variance is its mean, its sum of
/// squared deviations and its count.
pub fn planes(reduction: Reduction) -> usize {
    if reduction == Reduction::Variance { 3 } else { 1 }
}

pub fn identity(reduction: Reduction) -> f32 {
    if reduction == Reduction::Max { f32::NEG_INFINITY } else { 0.0 }
}

#[inline(always)]
fn join<S: Simd>(reduction: Reduction, left: Vector<S>, right: Vector<S>) -> Vector<S> {
    if reduction == Reduction::Max { maths::maximum(left, right) } else { left + right }
}

/// The results of all parts, as `[reduction][plane][part][column]`.
#[derive(Clone, Copy)]
pub struct Partials {
    start: Shared<f32>,
    /// The parts of each set.
    parts: usize,
    width: usize,
    plane: usize,
}

/// A place in the first plane of the partials, and the distance to the next plane.
pub type Part = (*mut f32, usize);

impl Partials {
    pub fn new(program: &Program, memory: &mut Scratch, parts: usize) -> Result<Self, Error> {
        let width = if program.across { 1 } else { program.columns };
        let plane = program.sets * parts * width;
        Ok(Self { start: memory.reserve(program.reducers.len() * 3 * plane)?, parts, width, plane })
    }

    #[inline(always)]
    pub fn part(&self, reduction: usize, part: usize, column: usize) -> Part {
        (self.start.at(reduction * 3 * self.plane + part * self.width + column), self.plane)
    }

    pub unsafe fn combine(self, program: &Program, frame: Frame, team: &mut Team) {
        let chunks = self.width.div_ceil(LANES);
        let (per_reducer, grain) = (program.sets * chunks, 1024 / self.parts);
        team.run_items(program.reducers.len() * per_reducer, grain, |item, _| {
            let (index, set, chunk) = (item / per_reducer, item % per_reducer / chunks, item % chunks);
            let (reducer, columns) = (&program.reducers[index], run_at(self.width, LANES, chunk));
            let first = self.part(index, set * self.parts, columns.start).0;
            let result = frame.address::<f32>(reducer.result).at(set * self.width + columns.start);
            self.combine_columns(
                reducer.reduction,
                first,
                std::slice::from_raw_parts_mut(result, columns.len()),
            );
        });
    }

    unsafe fn combine_columns(&self, reduction: Reduction, first: *const f32, results: &mut [f32]) {
        let fold = |start: f32, step: &dyn Fn(&mut [f64], *const f32)| {
            let mut totals = [f64::from(start); LANES];
            (0..self.parts).for_each(|part| step(&mut totals[..results.len()], first.add(part * self.width)));
            totals
        };
        let read =
            |part: *const f32, plane: usize, column: usize| f64::from(*part.add(plane * self.plane + column));
        macro_rules! over_parts {
            (|$total:ident, $part:ident, $column:ident| $next:expr) => {
                fold(identity(reduction), &|totals, $part| {
                    for ($column, total) in totals.iter_mut().enumerate() {
                        let $total = *total;
                        *total = $next;
                    }
                })
            };
        }
        let totals = match reduction {
            Reduction::Sum => over_parts!(|total, part, column| total + read(part, 0, column)),
            Reduction::Max => {
                over_parts!(|total, part, column| reference::binary(
                    Binary::Maximum,
                    total,
                    read(part, 0, column)
                ))
            }
            Reduction::Variance => {
                let count: f64 = (0..self.parts).map(|part| read(first.add(part * self.width), 2, 0)).sum();
                let sums =
                    over_parts!(|total, part, column| total + read(part, 0, column) * read(part, 2, column));
                let means = sums.map(|sum| sum / count);
                let squares = over_parts!(|total, part, column| {
                    let between = (read(part, 0, column) - means[column]).powi(2) * read(part, 2, column);
                    total + read(part, 1, column) + between
                });
                squares.map(|squares| squares / count)
            }
        };
        results.iter_mut().zip(totals).for_each(|(result, total)| *result = total as f32);
    }
}

/// A reduction in progress. Its registers have the shape of a block, and are folded into one row
/// only at the end.
///
/// A variance sums deviations from the part's first row, and their squares. That keeps it exact
/// in one pass even when the mean is far larger than the spread.
pub struct Accumulator {
    pub reduction: Reduction,
    pub registers: *mut f32,
    pub width: usize,
    pub block_rows: usize,
    pub rows_seen: usize,
}

impl Accumulator {
    /// Empties the registers. A variance's origins, which hold one row, are repeated over the block.
    #[inline(always)]
    pub unsafe fn clear<S: Simd>(&self, simd: S) {
        let Self { reduction, registers, width, block_rows, .. } = *self;
        fill_vectors(splat(simd, identity(reduction)), registers, block_rows * width);
        if reduction == Reduction::Variance {
            fill_vectors(splat(simd, 0.0), registers.add(REGISTER), block_rows * width);
            let origins = registers.add(2 * REGISTER);
            for row in 1..block_rows {
                for column in starts(width) {
                    store_first(
                        load(simd, origins.add(column)),
                        origins.add(row * width + column),
                        width - column,
                    );
                }
            }
        }
    }

    /// Writes the part. At least one row has been added.
    #[inline(always)]
    pub unsafe fn finish<S: Simd>(&self, simd: S, (target, plane): Part) {
        for column in starts(self.width) {
            let (total, lanes) = (self.fold(simd, 0, column), self.width - column);
            if self.reduction != Reduction::Variance {
                store_first(total, target.add(column), lanes);
                continue;
            }
            let count = self.rows_seen as f32;
            let (drift, origin) = (total / count, load(simd, self.registers.add(2 * REGISTER + column)));
            let squares = maths::maximum(self.fold(simd, 1, column) - total * drift, splat(simd, 0.0));
            store_first(origin + drift, target.add(column), lanes);
            store_first(squares, target.add(plane + column), lanes);
            store_first(splat(simd, count), target.add(2 * plane + column), lanes);
        }
    }

    #[inline(always)]
    unsafe fn fold<S: Simd>(&self, simd: S, register: usize, column: usize) -> Vector<S> {
        let first = self.registers.add(register * REGISTER + column);
        let mut total = load(simd, first);
        for row in 1..self.block_rows {
            total = join(self.reduction, total, load(simd, first.add(row * self.width)));
        }
        total
    }

    /// Reduces one row of a block to a part of its own.
    #[inline(always)]
    pub unsafe fn across<S: Simd>(&self, simd: S, row: *const f32, (target, plane): Part) {
        let nothing = splat(simd, identity(self.reduction));
        let mut total = nothing;
        for index in starts(self.width) {
            let values = first_lanes(simd, self.width - index).select(load(simd, row.add(index)), nothing);
            total = join(self.reduction, total, values);
        }
        *target = match self.reduction {
            Reduction::Sum => total.reduce_sum(),
            Reduction::Max if total.is_nan().any_true() => f32::NAN,
            Reduction::Max => total.reduce_max(),
            Reduction::Variance => {
                let (mean, mut squares) = (total.reduce_sum() / self.width as f32, nothing);
                for index in starts(self.width) {
                    let deviation = first_lanes(simd, self.width - index)
                        .select(load(simd, row.add(index)) - mean, nothing);
                    squares = deviation.mul_add(deviation, squares);
                }
                (*target.add(plane), *target.add(2 * plane)) = (squares.reduce_sum(), self.width as f32);
                mean
            }
        };
    }
}
