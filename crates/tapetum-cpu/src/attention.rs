//! Attention and its gradients, a head at a time.
//!
//! The scores of a strip of queries are made, turned into weights and used while they are in the cache, so no
//! matrix of all scores ever reaches memory. The gradients make them again.

use std::ops::Range;

use tapetum_graph::plan::{Call, Slot, View};
use tapetum_graph::{Error, Storage};

use crate::ahead::Ahead;
use crate::context::{Context, Frame, Operand, Worker, runs};
use crate::executable::{Kernel, Target};
use crate::product::{Format, HEAD, Left, Product, RowBlock, encode_panels, transpose_words};
use crate::simd::*;

/// The queries of a strip. The gradients of keys and values are summed over it, and so want a longer one.
const STRIP: usize = 24;
const GRADIENT_STRIP: usize = 48;

/// The buffers that the gradients take from working memory.
const BUFFERS: usize = 17;

pub struct Attention {
    /// Queries, keys, values and, for the gradients, the result's gradient.
    inputs: Vec<Operand>,
    result: Operand,
    format: Format,
    batch: usize,
    heads: usize,
    queries: usize,
    keys: usize,
    /// The channels of a head.
    depth: usize,
}

impl Attention {
    pub fn new(call: &Call, heads: usize, result: &View, slots: &[Slot], target: Target) -> Self {
        let (queries, keys) = (&call.inputs[0].shape, &call.inputs[1].shape);
        Self {
            inputs: call.inputs.iter().map(|view| Operand::new(view, slots)).collect(),
            result: Operand::new(result, slots),
            // Each number is used too little to repay an integer's scale.
            format: Format::for_plain(target, 0, 0),
            batch: queries[0],
            heads,
            queries: queries[1],
            keys: keys[1],
            depth: queries[2] / heads,
        }
    }
}

impl Kernel for Attention {
    unsafe fn run(&self, context: &mut Context) -> Result<(), Error> {
        let frame = context.frame;
        context.team.run(self.batch * self.heads, |task, Worker { encoded, ahead, .. }| {
            // No buffer is larger than a block of sums for all keys, or of scores for a strip.
            let largest =
                (self.keys.max(GRADIENT_STRIP) + 2 * LANES) * (self.depth.max(GRADIENT_STRIP) + 3 * LANES);
            let (item, channel) = (task / self.heads, task % self.heads * self.depth);
            let mut head = Head {
                kernel: self,
                frame,
                item,
                channel,
                free: encoded.floats(BUFFERS * largest.next_multiple_of(LANES)),
                ahead,
            };
            head.look_ahead();
            if self.inputs.len() == 3 { head.attend() } else { head.differentiate() }
        });
        Ok(())
    }

    fn method(&self) -> String {
        self.format.describe("by strips")
    }
}

/// Rows of floats in working memory.
#[derive(Clone, Copy)]
struct Floats {
    start: *mut f32,
    stride: usize,
}

/// The right side of a product, or a left side in the same layout.
#[derive(Clone, Copy)]
struct Panels {
    start: *mut f32,
    size: usize,
    count: usize,
}

/// The rows of a matrix, each `stride` elements after the last.
#[derive(Clone, Copy)]
struct Matrix {
    start: *const u8,
    storage: Storage,
    stride: usize,
    shape: [usize; 2],
}

impl Floats {
    fn matrix(self, shape: [usize; 2]) -> Matrix {
        Matrix { start: self.start.cast(), storage: Storage::F32, stride: self.stride, shape }
    }

    #[inline(always)]
    fn row(self, row: usize) -> *mut f32 {
        self.start.wrapping_add(row * self.stride)
    }
}

struct Head<'a> {
    kernel: &'a Attention,
    frame: Frame<'a>,
    item: usize,
    channel: usize,
    /// The working memory that has not been handed out.
    free: *mut f32,
    ahead: &'a mut Ahead,
}

impl Head<'_> {
    unsafe fn attend(&mut self) {
        let Attention { queries, keys, depth, .. } = *self.kernel;
        let (key_columns, values) =
            (self.columns(self.input(1, 0..keys)), self.panels(self.input(2, 0..keys)));
        let (scores, mixed, kept) = (self.floats(STRIP, keys), self.floats(STRIP, depth), self.free);
        for strip in runs(0..queries, STRIP) {
            self.free = kept;
            self.times(self.input(0, strip.clone()), key_columns, scores);
            let mut factors = [0.0; STRIP];
            vectorized!(self.frame.level, simd => for row in 0..strip.len() {
                factors[row] = exponentiate(simd, scores.row(row), keys).recip();
            });
            self.times(scores.matrix([strip.len(), keys]), values, mixed);
            self.write(mixed, self.item * queries + strip.start, strip.len(), Some(&factors));
        }
    }

    unsafe fn differentiate(&mut self) {
        let Attention { batch, queries, keys, depth, .. } = *self.kernel;
        let (key_columns, key_rows) =
            (self.columns(self.input(1, 0..keys)), self.panels(self.input(1, 0..keys)));
        let value_columns = self.columns(self.input(2, 0..keys));
        let (weights, scores) = (self.floats(GRADIENT_STRIP, keys), self.floats(GRADIENT_STRIP, keys));
        let [of_queries, of_keys, of_values] =
            [GRADIENT_STRIP, keys, keys].map(|rows| self.floats(rows, depth));
        let kept = self.free;
        for strip in runs(0..queries, GRADIENT_STRIP) {
            self.free = kept;
            let (asking, gradient, shape) =
                (self.input(0, strip.clone()), self.input(3, strip.clone()), [strip.len(), keys]);
            self.times(asking, key_columns, weights);
            self.times(gradient, value_columns, scores);
            vectorized!(self.frame.level, simd => for row in 0..strip.len() {
                through_softmax(simd, weights.row(row), scores.row(row), keys);
            });
            self.times(scores.matrix(shape), key_rows, of_queries);
            self.write(of_queries, self.item * queries + strip.start, strip.len(), None);
            self.turned_times(scores.matrix(shape), asking, of_keys, strip.start > 0);
            self.turned_times(weights.matrix(shape), gradient, of_values, strip.start > 0);
        }
        self.write(of_keys, batch * queries + self.item * keys, keys, None);
        self.write(of_values, batch * (queries + keys) + self.item * keys, keys, None);
    }

    /// Has the products fetch the next head's inputs, whose short rows the processor does not foresee.
    fn look_ahead(&mut self) {
        let Attention { ref inputs, heads, queries, keys, depth, .. } = *self.kernel;
        self.ahead.clear();
        for number in 0..inputs.len() {
            let tokens = if number.is_multiple_of(3) { queries } else { keys };
            let Matrix { start, storage, stride, .. } = self.input(number, 0..tokens);
            let step =
                if self.channel + depth < heads * depth { depth } else { (tokens - 1) * stride + depth };
            let (next, size) = (start.addr() + step * storage.bytes(), storage.bytes());
            self.ahead.push_rows(next..next + depth * size, stride * size, tokens);
        }
        self.ahead.spread(queries, keys.div_ceil(LANES));
    }

    /// This head's part of some tokens of an input.
    fn input(&self, number: usize, tokens: Range<usize>) -> Matrix {
        let Attention { ref inputs, heads, queries, keys, depth, .. } = *self.kernel;
        let (operand, each) = (inputs[number], if number.is_multiple_of(3) { queries } else { keys });
        let offset = operand.offset + (self.item * each + tokens.start) * heads * depth + self.channel;
        let start = self.frame.address(Operand { offset, ..operand }).at(0);
        Matrix { start, storage: operand.storage, stride: heads * depth, shape: [tokens.len(), depth] }
    }

    fn take(&mut self, floats: usize) -> *mut f32 {
        let next = self.free.wrapping_add(floats.next_multiple_of(LANES) + LANES);
        std::mem::replace(&mut self.free, next)
    }

    fn floats(&mut self, rows: usize, columns: usize) -> Floats {
        let stride = (columns.div_ceil(LANES) | 1) * LANES;
        Floats { start: self.take(rows * stride), stride }
    }

    fn empty_panels(&mut self, [depth, columns]: [usize; 2]) -> Panels {
        let (size, count) = (self.kernel.format.panel_size(depth), columns.div_ceil(LANES));
        // A transposition may write three vectors past the last panel.
        Panels { start: self.take(size * count + 3 * LANES), size, count }
    }

    /// A matrix as a left side.
    unsafe fn rows(&mut self, Matrix { start, storage, stride, shape: [rows, depth] }: Matrix) -> RowBlock {
        let (format, level) = (self.kernel.format, self.frame.level);
        let row_size = format.words(depth + 1).next_multiple_of(LANES);
        let block = RowBlock::new(self.take(rows.next_multiple_of(LANES) * row_size), 0, row_size);
        with_float!(storage, E => vectorized!(level, simd => for row in 0..rows {
            let (source, target) = (start.cast::<E>().add(row * stride), block.row(row));
            if format == Format::F32 {
                copy_vectors(simd, source, target, depth);
            } else {
                Bf16::copy(simd, source, target.cast(), depth);
                *target.cast::<u16>().add(depth) = 0;
            }
        }));
        block
    }

    /// A matrix as a right side.
    unsafe fn panels(&mut self, Matrix { start, storage, stride, shape }: Matrix) -> Panels {
        let panels = self.empty_panels(shape);
        with_float!(storage, E => {
            encode_panels(self.frame.level, self.kernel.format, start.cast::<E>(), stride, shape, panels.start, panels.size)
        });
        panels
    }

    /// A matrix's transpose as a right side.
    unsafe fn columns(&mut self, matrix: Matrix) -> Panels {
        let (rows, panels) = (self.rows(matrix), self.empty_panels([matrix.shape[1], matrix.shape[0]]));
        for panel in 0..panels.count {
            let (source, target) = (rows.row(panel * LANES), panels.start.add(panel * panels.size + HEAD));
            transpose_words(
                self.frame.level,
                source,
                rows.row_size,
                self.kernel.format.words(matrix.shape[1]),
                target,
            );
        }
        panels
    }

    unsafe fn times(&mut self, left: Matrix, right: Panels, sums: Floats) {
        let rows = self.rows(left).left(0..left.shape[0]);
        self.multiply(rows, left.shape[1], right, sums, false);
    }

    /// Writes or adds the product of `left`'s transpose and `right`.
    unsafe fn turned_times(&mut self, left: Matrix, right: Matrix, sums: Floats, accumulate: bool) {
        let ([depth, rows], left, right) = (left.shape, self.panels(left), self.panels(right));
        self.multiply(Left::panels(left.start, left.size, rows), depth, right, sums, accumulate);
    }

    unsafe fn multiply(&mut self, left: Left, depth: usize, right: Panels, sums: Floats, accumulate: bool) {
        let product = Product {
            format: self.kernel.format,
            depth,
            left,
            right: right.start,
            panel_size: right.size,
            panels: right.count,
            next_right: right.start,
            sums: sums.start,
            sums_stride: sums.stride,
            accumulate,
            may_split: true,
        };
        product.run(self.frame.level, self.ahead);
    }

    /// Writes this head's part of `rows` tokens of the result, from number `first`.
    unsafe fn write(&self, sums: Floats, first: usize, rows: usize, factors: Option<&[f32]>) {
        let Attention { result, heads, depth, .. } = *self.kernel;
        with_float!(result.storage, E => vectorized!(self.frame.level, simd => for row in 0..rows {
            let target = self.frame.address::<E>(result).at((first + row) * heads * depth + self.channel);
            for column in starts(depth) {
                let values = load(simd, sums.row(row).add(column)) * factors.map_or(1.0, |factors| factors[row]);
                store_first(values, target.add(column), depth - column);
            }
        }));
    }
}

/// Turns a row of scores into powers that a softmax would divide by their sum, which it returns. The rest of
/// the last vector becomes zeros.
#[inline(always)]
unsafe fn exponentiate<S: Simd>(simd: S, row: *mut f32, count: usize) -> f32 {
    let (last, nothing) = ((count - 1) / LANES * LANES, splat(simd, f32::NEG_INFINITY));
    let mut largest = first_lanes(simd, count - last).select(load(simd, row.add(last)), nothing);
    store(largest, row.add(last));
    for index in starts(last) {
        largest = largest.max(load(simd, row.add(index)));
    }
    // The maximum may drop a NaN, but the sum cannot.
    let (largest, mut sum) = (largest.reduce_max(), splat(simd, 0.0));
    for index in starts(count) {
        let powers = maths::exp_of_negative(load(simd, row.add(index)) - largest);
        store(powers, row.add(index));
        sum += powers;
    }
    sum.reduce_sum()
}

/// Turns a row of `scores` into their weights, and the `gradient` of the weights into that of the scores.
#[inline(always)]
unsafe fn through_softmax<S: Simd>(simd: S, scores: *mut f32, gradient: *mut f32, count: usize) {
    let (factor, last) = (exponentiate(simd, scores, count).recip(), (count - 1) / LANES * LANES);
    let mut mean = splat(simd, 0.0);
    store(first_lanes(simd, count - last).select(load(simd, gradient.add(last)), mean), gradient.add(last));
    for index in starts(count) {
        mean = load(simd, scores.add(index)).mul_add(load(simd, gradient.add(index)), mean);
    }
    let mean = mean.reduce_sum() * factor;
    for index in starts(count) {
        let weights = load(simd, scores.add(index)) * factor;
        store(weights, scores.add(index));
        store((load(simd, gradient.add(index)) - mean) * weights, gradient.add(index));
    }
}
