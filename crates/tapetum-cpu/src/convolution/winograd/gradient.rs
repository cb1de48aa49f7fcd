//! The weights' gradient: for each position, a product summed over the tiles of the batch.

use std::ops::Range;

use tapetum_graph::Error;

use super::POSITIONS;
use super::piece::{PIECE, Piece};
use super::tiles::{self, Block};
use super::transforms::{FilterGradient, Input, OutputGradient, Transform};
use crate::bands::Images;
use crate::context::{Context, Frame, Operand, Worker, run_at};
use crate::convolution::WeightGradient;
use crate::convolution::rounds::{Panels, Sizes, Summed, Sums};
use crate::executable::{Kernel, Target};
use crate::product::Format;
use crate::simd::*;

pub struct Gradient {
    operands: WeightGradient,
    blocks: Vec<Block>,
    sizes: Sizes,
}

impl Gradient {
    pub fn new(operands: WeightGradient, target: Target) -> Self {
        let geometry = operands.geometry;
        let blocks = tiles::blocks(&geometry.output, 4, 96);
        let sizes = Sizes {
            format: Format::for_transformed(target),
            blocks: blocks.len(),
            // The spare word takes the positions that a tile lacks.
            depth: blocks[0].tiles.len() + 2,
            positions: POSITIONS,
            taps: 9,
            filters: geometry.output.channels,
            columns: geometry.image.channels,
        };
        Self { operands, blocks, sizes }
    }
}

impl Kernel for Gradient {
    unsafe fn run(&self, context: &mut Context) -> Result<(), Error> {
        // Narrow pieces are slower, but with many threads and few tiles some threads would idle.
        let pieces = self.blocks.len() * (self.sizes.filters + self.sizes.columns).div_ceil(PIECE);
        let piece = if pieces >= context.team.threads() { PIECE } else { LANES };
        self.sizes.run(
            context,
            &Work { kernel: self, frame: context.frame, piece },
            context.frame.address(self.operands.result),
        )
    }

    fn method(&self) -> String {
        self.sizes.format.describe("Winograd")
    }
}

struct Work<'a> {
    kernel: &'a Gradient,
    frame: Frame<'a>,
    /// The channels that are encoded together.
    piece: usize,
}

impl Summed for Work<'_> {
    fn pieces(&self) -> usize {
        self.kernel.sizes.filters.div_ceil(self.piece) + self.kernel.sizes.columns.div_ceil(self.piece)
    }

    fn depth(&self, block: usize, position: usize) -> usize {
        self.kernel.blocks[block].count(position)
    }

    unsafe fn encode(&self, block: usize, piece: usize, panels: Panels, worker: &mut Worker) {
        let Gradient { operands: WeightGradient { geometry, image, gradient, .. }, blocks, sizes } =
            self.kernel;
        let (block, scales) = (&blocks[block], worker.staging.floats(POSITIONS * PIECE));
        let side = |operand: Operand, images: Images, padding, piece: usize, first_panel: usize| {
            let channels = run_at(images.channels, self.piece, piece);
            Piece {
                block,
                start: self
                    .frame
                    .address(Operand { offset: operand.offset + channels.start, ..operand })
                    .at(0),
                images,
                padding,
                vectors: channels.len().div_ceil(LANES),
                panels,
                first_panel: first_panel + channels.start / LANES,
                spare: sizes.format.words(sizes.depth) - 1,
                scales,
            }
        };
        let (level, format) = (self.frame.level, sizes.format);
        match piece.checked_sub(sizes.filters.div_ceil(self.piece)) {
            None => with_float!(gradient.storage, E => {
                side(*gradient, geometry.output, [0, 0], piece, 0).encode::<E, OutputGradient, 4>(level, format)
            }),
            Some(piece) => with_float!(image.storage, E => {
                side(*image, geometry.image, geometry.window.padding, piece, sizes.filter_panels())
                    .encode::<E, Input, 6>(level, format)
            }),
        }
    }

    fn reads(&self, block: usize) -> [Range<usize>; 2] {
        let (WeightGradient { geometry, image, gradient, .. }, block) =
            (self.kernel.operands, &self.kernel.blocks[block]);
        [
            self.frame.span(gradient, block.reads(&geometry.output)),
            self.frame.span(image, block.reads(&geometry.image)),
        ]
    }

    unsafe fn deliver(&self, sums: &Sums) {
        vectorized!(self.frame.level, simd => invert(simd, sums, sums.target.add(sums.columns.start), self.kernel.sizes.columns));
    }
}

#[inline(always)]
unsafe fn invert<S: Simd>(simd: S, sums: &Sums, result: *mut f32, channels: usize) {
    for (index, filter) in sums.filters.clone().enumerate() {
        for channel in starts(sums.columns.len()) {
            let (source, stride) =
                (sums.start.add(index * sums.filter_stride + channel), sums.position_stride);
            FilterGradient::square(
                simd,
                #[inline(always)]
                |row, column| load(simd, source.add((row * 6 + column) * stride)),
                #[inline(always)]
                |row, column, values| {
                    let target = result.add((filter * 9 + row * 3 + column) * channels + channel);
                    prefetch(target.wrapping_add(2 * 9 * channels));
                    sums.write(values, target, channel)
                },
            );
        }
    }
}
