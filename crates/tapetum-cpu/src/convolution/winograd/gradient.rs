//! The weights' gradient: for each position, a product summed over the tiles of the batch.

use std::ops::Range;

use tapetum_graph::Error;

use super::POSITIONS;
use super::tiles::{self, Block};
use super::transforms::{FilterGradient, Input, OutputGradient, Transform};
use crate::bands::Images;
use crate::context::{Context, Frame, Worker};
use crate::convolution::WeightGradient;
use crate::convolution::rounds::{Panels, Sizes, Summed, Sums};
use crate::executable::{Kernel, Target};
use crate::product::{Format, encode_columns};
use crate::simd::*;

pub struct Gradient {
    operands: WeightGradient,
    blocks: Vec<Block>,
    sizes: Sizes,
}

impl Gradient {
    pub fn new(operands: WeightGradient, target: Target) -> Self {
        let geometry = operands.geometry;
        let blocks = tiles::blocks(&geometry.output, 96);
        let sizes = Sizes {
            format: Format::for_transformed(target),
            blocks: blocks.len(),
            depth: blocks[0].tiles.len(),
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
        self.sizes.run(
            context,
            &Work { kernel: self, frame: context.frame },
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
}

impl Summed for Work<'_> {
    fn pieces(&self) -> usize {
        self.kernel.sizes.filter_panels() + self.kernel.sizes.column_panels()
    }

    fn depth(&self, block: usize, position: usize) -> usize {
        self.kernel.blocks[block].count(position)
    }

    unsafe fn encode(&self, block: usize, panel: usize, panels: Panels, worker: &mut Worker) {
        let Gradient { operands: WeightGradient { geometry, image, gradient, .. }, blocks, sizes } =
            self.kernel;
        let (block, level) = (&blocks[block], self.frame.level);
        // An odd number of vectors spreads the positions over the cache sets. The last is a dump.
        let stride = ((block.tiles.len() + 1) | 1) * LANES;
        let staging = worker.staging.floats(POSITIONS * stride);
        match panel.checked_sub(sizes.filter_panels()) {
            None => with_float!(gradient.storage, E => {
                let start = self.frame.address::<E>(*gradient).at(panel * LANES);
                vectorized!(level, simd => transform::<_, E, OutputGradient, 4>(simd, block, start, &geometry.output, [0, 0], staging, stride));
            }),
            Some(panel) => with_float!(image.storage, E => {
                let (start, padding) = (self.frame.address::<E>(*image).at(panel * LANES), geometry.window.padding);
                vectorized!(level, simd => transform::<_, E, Input, 6>(simd, block, start, &geometry.image, padding, staging, stride));
            }),
        }
        for position in 0..POSITIONS {
            let source = staging.add(position * stride);
            encode_columns(
                level,
                sizes.format,
                source,
                LANES,
                block.count(position),
                panels.at(position, panel),
            );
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

/// Transforms one vector of channels in each tile, to `[position][rank][LANES]`.
#[inline(always)]
unsafe fn transform<S: Simd, E: Element, T: Transform<SIDE, 6>, const SIDE: usize>(
    simd: S,
    block: &Block,
    start: *const E,
    images: &Images,
    padding: [usize; 2],
    target: *mut f32,
    stride: usize,
) {
    let (zeros, dump) = ([E::default(); LANES], block.tiles.len());
    for &tile in &block.tiles {
        let patch = tile.patch::<E, SIDE>(start, images, padding, zeros.as_ptr());
        T::square(
            simd,
            #[inline(always)]
            |row, column| load(simd, patch[row][column]),
            #[inline(always)]
            |row, column, values| {
                let position = row * 6 + column;
                store(values, target.add(position * stride + tile.rank(position).unwrap_or(dump) * LANES));
            },
        );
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
                    sums.write(
                        values,
                        result.add((filter * 9 + row * 3 + column) * channels + channel),
                        channel,
                    )
                },
            );
        }
    }
}
