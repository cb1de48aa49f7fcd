//! Any convolution as a product of gathered patches and weights.

use std::ops::Range;
use std::sync::Arc;

use tapetum_graph::plan::{Slot, View};
use tapetum_graph::{Error, Precision, Storage};

use super::Convolution;
use super::patches::{Gather, Grid};
use crate::context::{Context, Frame, Operand, Worker, run_at, runs};
use crate::executable::{Kernel, Target};
use crate::fused::{Program, Running};
use crate::product::{
    self, Blocked, CHUNK_PANELS, Encoded, Format, MOST_ROWS, Matrix, Product, RowBlock, Weights,
};
use crate::simd::{Bf16, Element, Gathered, LANES, vectorized, with_float};

/// The rows that go to the program together, if they have a chunk of columns.
const STRIP: usize = 48;

/// Rows of one grid, against one matrix for each group.
struct Block {
    grid: usize,
    rows: Range<usize>,
    first_matrix: usize,
}

pub struct Direct {
    input: Operand,
    groups: usize,
    grids: Vec<(Grid, Gather)>,
    blocks: Vec<Block>,
    /// The columns that go to the program together.
    chunk: usize,
    weights: Arc<Weights>,
    program: Program,
}

/// Few enough rows to stay in the second-level cache and to make work for many threads, and enough
/// to repay reading the weights.
fn block_rows(format: Format, depth: usize, columns: usize, rows: usize) -> usize {
    let fitting = (80 << 10) / format.row_size(depth.max(1));
    let worthwhile = (1 << 18) / (depth.max(LANES) * columns.next_multiple_of(LANES));
    let most = fitting.min((rows / 64).max(worthwhile).max(STRIP)).clamp(24, 768);
    rows.div_ceil(rows.div_ceil(most)).next_multiple_of(format.tile_rows())
}

/// The words of a gathered row, with room for the cache line that may be written after it.
fn gathered_size(format: Format, depth: usize) -> usize {
    format.words(depth + 1).next_multiple_of(LANES) + LANES
}

impl Direct {
    /// Whether the input's pixels are the left side's rows, just as they lie in memory.
    fn reads_in_place(&self, grid: &Grid) -> bool {
        grid.is_plain()
            && match (self.weights.format, self.input.storage) {
                (Format::F32, Storage::F32) => true,
                (Format::Bf16, Storage::Bf16) => (grid.depth() | self.input.offset).is_multiple_of(2),
                _ => false,
            }
    }

    /// Only integers need encoding, so the others are multiplied as they were gathered.
    fn row_size(&self, depth: usize) -> usize {
        match self.weights.format {
            format if format.is_integer() => format.row_size(depth),
            format => gathered_size(format, depth),
        }
    }

    pub fn new(
        Convolution { geometry, transposed, input, weights, program }: Convolution,
        target: Target,
    ) -> Self {
        let (grids, groups) = (Grid::all(&geometry, transposed), geometry.groups);
        let matrix = |grid: &Grid, group| geometry.matrix(group, grid.tap_numbers(), grid.pack, transposed);
        let matrices: Vec<_> =
            grids.iter().flat_map(|grid| (0..groups).map(|group| matrix(grid, group))).collect();
        let (depth, columns) =
            (grids.iter().map(Grid::depth).max().unwrap_or(0), grids[0].pack * matrices[0].columns);
        // Results of one pixel are logits or the like, which stay in full precision.
        let result = geometry.ends(transposed).1;
        let target = if result.height * result.width > 1 {
            target
        } else {
            Target { precision: Precision::F32, ..target }
        };
        let format = Format::for_plain(target, depth, columns);
        let size = block_rows(format, depth, columns, grids[0].rows());
        let mut blocks = Vec::new();
        for (index, grid) in grids.iter().enumerate() {
            blocks.extend(runs(0..grid.rows(), size.next_multiple_of(grids[0].unit())).map(|rows| Block {
                grid: index,
                rows,
                first_matrix: index * groups,
            }));
        }
        // Interleaved grids then pass over the same memory together.
        blocks.sort_by_key(|block| block.rows.start);
        let weights = Weights { operand: weights, format, transformed: false, matrices };
        Self::assemble(input, groups, grids, blocks, weights, program)
    }

    pub fn matrix_product(
        left: &View,
        right: &View,
        program: Program,
        slots: &[Slot],
        target: Target,
    ) -> Self {
        let last = right.shape.len() - 1;
        let (depth, columns, count) =
            (right.shape[last - 1], right.shape[last], if last == 2 { right.shape[0] } else { 1 });
        let rows = left.shape.iter().product::<usize>() / depth;

        let target =
            if left.shape.len() > 2 { target } else { Target { precision: Precision::F32, ..target } };
        let format = Format::for_plain(target, depth, columns);
        let (size, each) = (block_rows(format, depth, columns, rows), rows / count);
        let (mut blocks, mut matrices) = (Vec::new(), Vec::new());
        for index in 0..count {
            let (channel_stride, column_stride) = (right.strides[last - 1], right.strides[last]);
            matrices.push(Matrix {
                taps: vec![Some(index * right.strides[0])],
                pack: 1,
                channels: depth,
                channel_stride,
                columns,
                column_stride,
            });
            blocks.extend(runs(index * each..(index + 1) * each, size).map(|rows| Block {
                grid: 0,
                rows,
                first_matrix: index,
            }));
        }
        let weights = Weights { operand: Operand::new(right, slots), format, transformed: false, matrices };
        Self::assemble(Operand::new(left, slots), 1, Grid::of_matrix(rows, depth), blocks, weights, program)
    }

    fn assemble(
        input: Operand,
        groups: usize,
        grids: Vec<Grid>,
        blocks: Vec<Block>,
        weights: Weights,
        program: Program,
    ) -> Self {
        let with_gather = |grid: Grid| {
            let gather = grid.plan_gather(0..grid.depth());
            (grid, gather)
        };
        // Long rows suit main memory, as long as their weights stay in the cache and every thread has work.
        let fitting =
            (64 << 10) / weights.format.panel_size(grids.iter().map(Grid::depth).max().unwrap_or(0));
        let chunks = if blocks.len() >= 16 { (fitting / CHUNK_PANELS).clamp(1, 8) } else { 1 };
        let chunk = (1 << chunks.ilog2()) * CHUNK_PANELS * LANES;
        Self {
            input,
            groups,
            chunk,
            grids: grids.into_iter().map(with_gather).collect(),
            blocks,
            weights: weights.into(),
            program,
        }
    }
}

impl Kernel for Direct {
    unsafe fn run(&self, context: &mut Context) -> Result<(), Error> {
        let (weights, _kept) = self.weights.prepare(context)?;
        let running = self.program.start(context.frame, &mut context.common.partials, self.blocks.len())?;
        product::run_blocks(
            context,
            &Work { kernel: self, frame: context.frame, weights: &weights, running },
        )?;
        running.finish(context.team);
        Ok(())
    }

    fn method(&self) -> String {
        self.weights.format.describe("direct")
    }
}

/// Its blocks are the kernel's, once for each group.
struct Work<'a> {
    kernel: &'a Direct,
    frame: Frame<'a>,
    weights: &'a [Encoded],
    running: Running<'a>,
}

impl Work<'_> {
    /// The kernel's block and the group.
    fn locate(&self, index: usize) -> (&Block, usize) {
        (&self.kernel.blocks[index / self.kernel.groups], index % self.kernel.groups)
    }

    fn columns(&self) -> usize {
        self.kernel.weights.matrices[0].columns
    }

    /// Where a block's rows are, if `encoded` is the memory that it was given.
    fn left(&self, index: usize, encoded: *const f32) -> RowBlock {
        let (block, group) = self.locate(index);
        let (grid, input) = (&self.kernel.grids[block.grid].0, self.kernel.input);
        if !self.kernel.reads_in_place(grid) {
            return RowBlock::new(encoded.cast_mut(), block.rows.len(), self.kernel.row_size(grid.depth()));
        }
        let offset = input.offset + block.rows.start * grid.input.channels + group * grid.depth();
        let start = self.frame.address(Operand { offset, ..input }).at(0);
        RowBlock::new(start, 0, self.kernel.weights.format.words(grid.input.channels))
    }

    /// Encodes a few of a block's rows, which lie `stride` elements apart.
    unsafe fn encode_integers<E: Element>(
        &self,
        index: usize,
        rows: Range<usize>,
        first: *const E,
        stride: usize,
        left: RowBlock,
    ) {
        let ((block, group), format) = (self.locate(index), self.kernel.weights.format);
        let (depth, balance) =
            (self.kernel.grids[block.grid].0.depth(), self.weights[block.first_matrix + group].balance);
        let sources: [_; MOST_ROWS] =
            std::array::from_fn(|row| (first.wrapping_add(row * stride), rows.start + row));
        product::encode_rows(self.frame.level, format, &sources[..rows.len()], depth, balance.at(0), left);
    }

    /// Gathers some of a block's rows, `stride` words apart.
    unsafe fn gather<G: Gathered>(&self, index: usize, rows: Range<usize>, target: *mut f32, stride: usize) {
        let (Direct { input, groups, .. }, (block, group)) = (self.kernel, self.locate(index));
        let (grid, gather) = &self.kernel.grids[block.grid];
        let (pixels, stride) =
            (block.rows.start + rows.start..block.rows.start + rows.end, stride * 4 / size_of::<G>());
        with_float!(input.storage, E => {
            let input = self.frame.address::<E>(*input).at(group * grid.input.channels / groups);
            vectorized!(self.frame.level, simd => grid.gather(simd, gather, input, pixels, target.cast::<G>(), stride));
        });
    }
}

impl Blocked for Work<'_> {
    fn blocks(&self) -> usize {
        self.kernel.blocks.len() * self.kernel.groups
    }

    fn chunks(&self) -> usize {
        self.columns().div_ceil(self.kernel.chunk)
    }

    fn rows(&self, index: usize) -> usize {
        self.locate(index).0.rows.len()
    }

    fn block_size(&self) -> usize {
        let depth = self.kernel.grids.iter().map(|(grid, _)| grid.depth()).max().unwrap_or(0);
        RowBlock::size(self.rows(0), self.kernel.row_size(depth))
    }

    unsafe fn encode(&self, index: usize, rows: Range<usize>, encoded: *mut f32, worker: &mut Worker) {
        let ((block, group), left) = (self.locate(index), self.left(index, encoded));
        let grid = &self.kernel.grids[block.grid].0;
        let depth = grid.depth();
        match self.kernel.weights.format {
            _ if depth == 0 || self.kernel.reads_in_place(grid) => {}
            Format::F32 => self.gather::<f32>(index, rows.clone(), left.row(rows.start), left.row_size),
            Format::Bf16 => {
                self.gather::<Bf16>(index, rows.clone(), left.row(rows.start), left.row_size);
                // The other half of an odd row's last word could be NaN.
                rows.filter(|_| depth % 2 == 1).for_each(|row| *left.row(row).cast::<u16>().add(depth) = 0);
            }
            Format::I16 | Format::Vnni | Format::Paired if grid.is_plain() => {
                with_float!(self.kernel.input.storage, E => {
                    let (input, stride) = (self.frame.address::<E>(self.kernel.input), grid.input.channels);
                    for rows in runs(rows, (12288 / depth).clamp(4, MOST_ROWS) / 4 * 4) {
                        let first = input.at((block.rows.start + rows.start) * stride + group * depth);
                        self.encode_integers(index, rows, first, stride, left);
                    }
                })
            }
            Format::I16 | Format::Vnni | Format::Paired => {
                let stride = gathered_size(Format::F32, depth);
                let at_once = (6144 / stride).clamp(4, MOST_ROWS) / 4 * 4;
                let staging = worker.staging.floats(at_once * stride);
                for rows in runs(rows, at_once) {
                    self.gather::<f32>(index, rows.clone(), staging, stride);
                    self.encode_integers(index, rows, staging, stride, left);
                }
            }
        }
    }

    unsafe fn multiply(&self, index: usize, chunk: usize, encoded: *const f32, worker: &mut Worker) {
        let (block, group) = self.locate(index);
        let (grid, format) = (&self.kernel.grids[block.grid].0, self.kernel.weights.format);
        let (weights, depth) = (&self.weights[block.first_matrix + group], grid.depth());
        let (columns, left) = (run_at(self.columns(), self.kernel.chunk, chunk), self.left(index, encoded));
        let panels = (grid.pack * columns.len()).div_ceil(LANES);
        // The results of a strip stay in the first-level cache, unless too few rows would share the weights.
        let strip_rows = ((STRIP * CHUNK_PANELS / panels).max(24).next_multiple_of(format.tile_rows()))
            .next_multiple_of(grid.unit());
        let (sums, strips) =
            (worker.sums.floats((strip_rows + 2) * panels * LANES), block.rows.len().div_ceil(strip_rows));
        let next_input = self
            .kernel
            .blocks
            .get(index / self.kernel.groups + 1)
            .filter(|next| self.kernel.input.is_far && next.rows != block.rows);
        let next_input =
            self.frame.span(self.kernel.input, next_input.map_or(0..0, |next| grid.reads(&next.rows)));
        let panel_at = |chunk: usize| weights.panel(0, chunk * self.kernel.chunk / LANES);
        let mut pass = self.running.pass(&mut worker.registers);
        pass.begin(group * self.columns() + columns.start..group * self.columns() + columns.end);

        for (number, strip) in runs(0..block.rows.len(), strip_rows).enumerate() {
            let (count, pixels) = (strip.len(), || {
                grid.result_pixels(block.rows.start + strip.start..block.rows.start + strip.end)
            });
            worker.ahead.clear();
            pixels().for_each(|rows| pass.look_ahead(rows, &mut worker.ahead));
            worker.ahead.push_part(&next_input, chunk * strips + number, self.chunks() * strips);
            worker.ahead.spread(count, panels);
            let next_chunk = if strip.end == block.rows.len() { (chunk + 1) % self.chunks() } else { chunk };
            let product = Product {
                format,
                depth,
                left: left.left(strip.clone()),
                right: panel_at(chunk),
                panel_size: weights.panel_size,
                panels,
                next_right: panel_at(next_chunk),
                sums,
                sums_stride: panels * LANES,
                accumulate: false,
                may_split: true,
            };
            // With a stride beyond its kernel, a transposed convolution has grids that no tap reaches.
            if depth > 0 {
                product.run(self.frame.level, &mut worker.ahead)
            } else {
                sums.write_bytes(0, count * panels * LANES)
            }
            pass.close_gaps(sums, count, grid.pack * columns.len(), panels * LANES);
            let mut source = sums;
            for rows in pixels() {
                pass.consume(rows, source);
                source = source.add(rows.count() * columns.len());
            }
        }
        pass.finish(index / self.kernel.groups);
    }
}
