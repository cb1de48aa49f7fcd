//! The forward pass and, with the weights flipped, the image's gradient.
//!
//! A block of tiles goes through transform, products, inverse and the fused program while it is in
//! the cache.

use std::ops::Range;
use std::sync::Arc;

use tapetum_graph::Error;

use super::POSITIONS;
use super::tiles::{self, Block, Tile};
use super::transforms::{Input, Output, Transform};
use crate::bands::Images;
use crate::context::{Context, Frame, Operand, Worker, run_at};
use crate::convolution::Convolution;
use crate::executable::{Kernel, Target};
use crate::fused::{BLOCK, Program, Rows, Running};
use crate::product::{self, Blocked, CHUNK_PANELS, Encoded, Format, Product, RowBlock, Weights};
use crate::simd::*;

const CHUNK: usize = CHUNK_PANELS * LANES;

pub struct Forward {
    input: Operand,
    images: Images,
    result: Images,
    padding: [usize; 2],
    blocks: Vec<Block>,
    /// A pixel of padding.
    zeros: Vec<f32>,
    weights: Arc<Weights>,
    program: Program,
}

impl Forward {
    pub fn new(
        Convolution { geometry, transposed, input, weights, program }: Convolution,
        target: Target,
    ) -> Self {
        let (images, result) = geometry.ends(transposed);
        let matrix =
            geometry.matrix(0, (0..9).map(|tap| Some(if transposed { 8 - tap } else { tap })), 1, transposed);
        // Short sums repay neither the offsets of pairs nor the setting up of small blocks.
        let is_thin = images.channels < 64;
        let format = match Format::for_transformed(target) {
            Format::Paired if is_thin => Format::I16,
            format => format,
        };
        // Large weights come from far away, so more tiles should share each trip.
        let most = if is_thin || images.channels * result.channels > 64 * 64 { 48 } else { 24 };
        // With few pixels that trip is all that counts, and tiles of three leave 11 positions of 36 unread.
        let side =
            if images.channels * result.channels > 128 * 128 && result.pixels() <= 256 { 3 } else { 4 };
        Self {
            input,
            images,
            result,
            padding: geometry.window.padding.map(|padding| if transposed { 2 - padding } else { padding }),
            blocks: tiles::blocks(&result, side, most),
            zeros: vec![0.0; images.channels.next_multiple_of(LANES)],
            weights: Arc::new(Weights {
                operand: weights,
                format,
                transformed: true,
                matrices: vec![matrix],
            }),
            program,
        }
    }
}

impl Kernel for Forward {
    unsafe fn run(&self, context: &mut Context) -> Result<(), Error> {
        let (weights, _kept) = self.weights.prepare(context)?;
        let running = self.program.start(context.frame, &mut context.common.partials, self.blocks.len())?;
        let row_size = self.weights.format.row_size(self.images.channels);
        // Narrower chunks are slower, but with many threads and few tiles some threads would idle.
        let enough = |chunk: &usize| {
            self.blocks.len() * self.result.channels.div_ceil(*chunk) >= context.team.threads()
        };
        let chunk = [CHUNK, CHUNK / 2].into_iter().find(enough).unwrap_or(LANES);
        let work = Work { kernel: self, frame: context.frame, weights: weights[0], running, row_size, chunk };
        product::run_blocks(context, &work)?;
        running.finish(context.team);
        Ok(())
    }

    fn method(&self) -> String {
        self.weights.format.describe("Winograd")
    }
}

struct Work<'a> {
    kernel: &'a Forward,
    frame: Frame<'a>,
    weights: Encoded,
    running: Running<'a>,
    row_size: usize,
    /// The columns that are multiplied together.
    chunk: usize,
}

impl Work<'_> {
    fn left(&self, encoded: *const f32) -> RowBlock {
        RowBlock::new(encoded.cast_mut(), POSITIONS * self.rows(0), self.row_size)
    }
}

impl Blocked for Work<'_> {
    fn blocks(&self) -> usize {
        self.kernel.blocks.len()
    }

    fn chunks(&self) -> usize {
        self.kernel.result.channels.div_ceil(self.chunk)
    }

    fn rows(&self, block: usize) -> usize {
        self.kernel.blocks[block].tiles.len()
    }

    fn block_size(&self) -> usize {
        RowBlock::size(POSITIONS * self.rows(0), self.row_size)
    }

    unsafe fn encode(&self, block: usize, tiles: Range<usize>, encoded: *mut f32, worker: &mut Worker) {
        let Forward { input, images, padding, zeros, weights, blocks, .. } = self.kernel;
        let (block, level, left) = (&blocks[block], self.frame.level, self.left(encoded));
        let stride = (images.channels.div_ceil(LANES) | 1) * LANES;
        let staging = worker.staging.floats(POSITIONS * stride);
        let mut rows = [(staging.cast_const(), 0); POSITIONS];
        for tile in &block.tiles[tiles] {
            with_float!(input.storage, E => {
                let patch = tile.patch(self.frame.address::<E>(*input).at(0), images, *padding, zeros.as_ptr().cast());
                vectorized!(level, simd => transform_input(simd, &patch, images.channels, staging, stride));
            });
            let mut count = 0;
            for row in 0..6 {
                for column in 0..6 {
                    let position = row * 6 + column;
                    if let Some(rank) = tile.rank(position) {
                        *rows.get_unchecked_mut(count) =
                            (staging.add(position * stride), block.starts[position] + rank);
                        count += 1;
                    }
                }
            }
            if weights.format.is_integer() {
                product::encode_rows(
                    level,
                    weights.format,
                    &rows[..count],
                    images.channels,
                    self.weights.balance.at(0),
                    left,
                );
            } else {
                vectorized!(level, simd => for &(source, row) in &rows[..count] {
                    copy_vectors(simd, source, left.row(row), images.channels);
                });
            }
        }
    }

    unsafe fn multiply(&self, index: usize, chunk: usize, encoded: *const f32, worker: &mut Worker) {
        let Forward { images, result, weights, blocks, .. } = self.kernel;
        let (block, level, columns) =
            (&blocks[index], self.frame.level, run_at(result.channels, self.chunk, chunk));
        let width = columns.len().next_multiple_of(LANES);
        // The spare vector puts a tile's positions in different cache sets.
        let sums = worker.sums.floats((block.starts[POSITIONS] + 1) * width + POSITIONS * LANES);
        let positions: [_; POSITIONS] =
            std::array::from_fn(|position| sums.add(block.starts[position] * width + position * LANES));
        let mut pass = self.running.pass(&mut worker.registers);
        // The lines of a tile may not be whole pairs of vectors, and would then be copied on their way to and from
        // memory. A whole line of a strip is one run, which needs no copy.
        let by_lines = result.channels <= CHUNK && !(4 * result.channels).is_multiple_of(PAIR);
        pass.begin_in_blocks(if by_lines { BLOCK / result.channels } else { 16 }, columns.clone());
        worker.ahead.clear();
        block.strips.iter().for_each(|&rows| pass.look_ahead(rows, &mut worker.ahead));
        if let Some(next) = blocks.get(index + 1) {
            worker.ahead.push_part(
                &self.frame.span(self.kernel.input, next.reads(images)),
                chunk,
                self.chunks(),
            );
        }
        worker.ahead.spread(block.starts[POSITIONS], width / LANES);
        let mut used = (0..POSITIONS).filter(|&position| block.count(position) > 0).peekable();
        while let Some(position) = used.next() {
            let next = used.peek().map_or((0, (chunk + 1) % self.chunks()), |&next| (next, chunk));
            let product = Product {
                format: weights.format,
                depth: images.channels,
                left: self.left(encoded).left(block.starts[position]..block.starts[position + 1]),
                right: self.weights.panel(position, chunk * self.chunk / LANES),
                panel_size: self.weights.panel_size,
                panels: width / LANES,
                next_right: self.weights.panel(next.0, next.1 * self.chunk / LANES),
                sums: positions[position],
                sums_stride: width,
                accumulate: false,
                may_split: result.channels <= LANES,
            };
            product.run(level, &mut worker.ahead);
        }
        let channels = columns.len();
        if by_lines {
            let mut tiles = block.tiles.iter();
            for strip in &block.strips {
                let (pitch, mut x) = ((strip.length + 4) * width, 0);
                let staging = worker.staging.floats(4 * pitch);
                while x < strip.length {
                    let (tile, target) =
                        (tiles.next().expect("strips are made of tiles"), staging.add(x * channels));
                    vectorized!(level, simd => transform_output(simd, &positions, tile, target, channels, pitch));
                    x += tile.size[1];
                }
                for line in 0..strip.lines {
                    let start = strip.start + line * strip.pitch;
                    pass.consume(Rows::run(start..start + strip.length), staging.add(line * pitch));
                }
            }
        } else {
            let staging = worker.staging.floats(17 * CHUNK);
            for tile in &block.tiles {
                let pitch = tile.size[1] * channels;
                vectorized!(level, simd => transform_output(simd, &positions, tile, staging, channels, pitch));
                pass.consume(tile.rows(result), staging);
            }
        }
        pass.finish(index);
    }
}

#[inline(always)]
unsafe fn transform_input<S: Simd, E: Element>(
    simd: S,
    patch: &[[*const E; 6]; 6],
    channels: usize,
    target: *mut f32,
    stride: usize,
) {
    for channel in starts(channels) {
        Input::square(
            simd,
            #[inline(always)]
            |row, column| load(simd, patch[row][column].add(channel)),
            #[inline(always)]
            |row, column, values| store(values, target.add((row * 6 + column) * stride + channel)),
        );
    }
}

#[inline(always)]
unsafe fn transform_output<S: Simd>(
    simd: S,
    positions: &[*mut f32; POSITIONS],
    &tile: &Tile,
    target: *mut f32,
    channels: usize,
    pitch: usize,
) {
    let width = channels.next_multiple_of(LANES);
    // Pixels are written without gaps. The last vector may spill into the next pixel, so it goes first.
    for channel in (0..width / LANES).rev().map(|vector| vector * LANES) {
        Output::square(
            simd,
            #[inline(always)]
            |row, column| {
                // A position that the tile lacks feeds only pixels that it lacks, so any row will do.
                let rank = tile.rank(row * 6 + column).unwrap_or(0);
                load(simd, positions[row * 6 + column].add(rank * width + channel))
            },
            // A pixel that a narrow tile lacks lands where the next row or tile then overwrites it.
            #[inline(always)]
            |row, column, values| store(values, target.add(row * pitch + column * channels + channel)),
        );
    }
}
