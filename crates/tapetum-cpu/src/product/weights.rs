//! Prepares the right side of a product, and keeps it while the weights stay the same.

use std::sync::{Arc, Mutex};

use fearless_simd::Level;
use tapetum_graph::Error;

use super::{Format, encode_columns};
use crate::context::{Context, Operand, lock, run_at};
use crate::convolution::winograd::{POSITIONS, transform_weights};
use crate::memory::{Allocation, Shared};
use crate::simd::*;

/// The forms of one buffer that are kept: forward and backward, each direct and transformed.
const MOST_FORMS: usize = 4;

/// A matrix inside a weight tensor. Its depth runs through the channels of each tap in turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Matrix {
    /// Where each tap starts, `pack` times over. A missing one is zeros.
    pub taps: Vec<Option<usize>>,
    /// The matrices that lie side by side, each with its own taps and `columns`.
    pub pack: usize,
    pub channels: usize,
    pub channel_stride: usize,
    pub columns: usize,
    pub column_stride: usize,
}

impl Matrix {
    fn tap_count(&self) -> usize {
        self.taps.len() / self.pack
    }

    pub fn depth(&self) -> usize {
        self.tap_count() * self.channels
    }

    pub fn panels(&self) -> usize {
        (self.pack * self.columns).div_ceil(LANES)
    }

    /// Copies a panel's floats to `[depth][LANES]`, with zeros for the columns that it lacks.
    #[inline(always)]
    unsafe fn gather<S: Simd>(&self, simd: S, weights: *const f32, panel: usize, mut target: *mut f32) {
        let Self { channels, channel_stride, column_stride, .. } = *self;
        let columns = run_at(self.pack * self.columns, LANES, panel);
        let (present, zero) = (first_lanes(simd, columns.len()), splat(simd, 0.0));
        for taps in self.taps.chunks(self.pack) {
            let mut done = 0;
            if let [Some(tap)] = taps {
                let source = weights.add(tap + columns.start * column_stride);
                while column_stride == 1 && done < channels {
                    // Each row is far from the last, which the processor does not foresee.
                    prefetch(source.wrapping_add(done * channel_stride + LANES));
                    let values = present.select(load(simd, source.add(done * channel_stride)), zero);
                    store(values, target.add(done * LANES));
                    done += 1;
                }
                while channel_stride == 1 && columns.len() == LANES && done + 4 <= channels {
                    for row in 0..4 {
                        let row = (done + row) % LANES * column_stride;
                        prefetch(source.wrapping_add(row + done + 4 * LANES));
                    }
                    transpose_four(simd, source.add(done), column_stride, target.add(done * LANES));
                    done += 4;
                }
            }
            fill_vectors(zero, target.add(done * LANES), (channels - done) * LANES);
            for (lane, column) in columns.clone().enumerate().filter(|_| done < channels) {
                let Some(tap) = taps[column / self.columns] else { continue };
                let source = weights.add(tap + column % self.columns * column_stride);
                (done..channels).for_each(|channel| {
                    *target.add(channel * LANES + lane) = *source.add(channel * channel_stride)
                });
            }
            target = target.add(channels * LANES);
        }
    }

    /// Writes each channel's share of a gathered panel's magnitude, with every column counting alike.
    #[inline(always)]
    unsafe fn measure<S: Simd>(&self, simd: S, gathered: *const f32, shares: *mut f32) {
        let mut sizes = splat(simd, 1e-30);
        for index in 0..self.depth() {
            sizes += load(simd, gathered.add(index * LANES)).abs();
        }
        let (channels, inverse_sizes) = (self.channels, sizes.recip());
        for channel in 0..channels {
            let mut size = splat(simd, 0.0);
            for tap in 0..self.tap_count() {
                size += load(simd, gathered.add((tap * channels + channel) * LANES)).abs();
            }
            *shares.add(channel) = (size * inverse_sizes).reduce_sum();
        }
    }
}

/// Turns `words` from each of sixteen rows into as many vectors, and up to three more.
pub unsafe fn transpose_words(
    level: Level,
    source: *const f32,
    stride: usize,
    words: usize,
    target: *mut f32,
) {
    vectorized!(level, simd => for word in (0..words).step_by(4) {
        transpose_four(simd, source.add(word), stride, target.add(word * LANES));
    });
}

/// Turns four floats from each of sixteen rows into four vectors.
#[inline(always)]
unsafe fn transpose_four<S: Simd>(simd: S, source: *const f32, stride: usize, target: *mut f32) {
    let mut quads = [[[0.0; 4]; 4]; 4];
    for row in 0..LANES {
        quads[row % 4][row / 4] = source.add(row * stride).cast::<[f32; 4]>().read_unaligned();
    }
    let mut rows = [splat(simd, 0.0); 4];
    for (row, quads) in rows.iter_mut().zip(&quads) {
        *row = load(simd, quads.as_ptr().cast::<f32>());
    }
    for channel in 0..4 {
        let mut values = [0.0; LANES];
        for lane in 0..LANES {
            values[lane] = rows[lane % 4][lane / 4 * 4 + channel];
        }
        store(Vector::load_array(simd, values), target.add(channel * LANES));
    }
}

/// The right sides that a kernel needs from one weight tensor.
///
/// Integers share a scale along the depth, so a channel with small weights and large inputs would
/// lose its weights to rounding. Each channel's weights are therefore divided by their size, its
/// balance, and the left side is multiplied by it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Weights {
    pub operand: Operand,
    pub format: Format,
    /// Whether the nine taps become the Winograd positions, each a product of its own.
    pub transformed: bool,
    pub matrices: Vec<Matrix>,
}

/// One encoded matrix.
#[derive(Clone, Copy)]
pub struct Encoded {
    pub balance: Shared<f32>,
    /// As `[position][panel]`.
    panels: Shared<f32>,
    panel_count: usize,
    pub panel_size: usize,
}

impl Encoded {
    #[inline(always)]
    pub fn panel(&self, position: usize, panel: usize) -> *mut f32 {
        self.panels.at((position * self.panel_count + panel) * self.panel_size)
    }
}

/// Encoded forms of a buffer. A form is kept from its second use, so weights that are being trained
/// pass through scratch memory, and frozen ones are encoded no more.
#[derive(Default)]
pub struct KeptWeights(Mutex<Vec<Form>>);

type Form = (Arc<Weights>, Option<Arc<Allocation>>);

impl Weights {
    /// Encodes the matrices, or finds them encoded. The allocation must outlive their use.
    pub unsafe fn prepare(
        self: &Arc<Self>,
        context: &mut Context,
    ) -> Result<(Vec<Encoded>, Option<Arc<Allocation>>), Error> {
        let floats = self.lay_out(Shared::new(std::ptr::null_mut())).1;
        if let Some(buffer) = context.frame.inputs[self.operand.slot] {
            let mut forms = lock(&buffer.kept.0);
            if let Some((_, kept)) = forms.iter_mut().find(|(form, _)| form.is_same_form(self)) {
                if kept.is_none() {
                    let allocation = Allocation::new(floats * size_of::<f32>())?;
                    self.encode(context, &self.lay_out(allocation.start()).0)?;
                    *kept = Some(Arc::new(allocation));
                }
                return Ok((self.lay_out(kept.as_ref().expect("set above").start()).0, kept.clone()));
            }
            forms.truncate(MOST_FORMS - 1);
            forms.insert(0, (self.clone(), None));
        }
        let encoded = self.lay_out(context.common.weights.reserve(floats)?).0;
        self.encode(context, &encoded)?;
        Ok((encoded, None))
    }

    /// Plans number their slots differently, so those do not count.
    fn is_same_form(&self, other: &Self) -> bool {
        (self.operand.offset, self.format, self.transformed, &self.matrices)
            == (other.operand.offset, other.format, other.transformed, &other.matrices)
    }

    /// The depth of each of a matrix's products, and their number.
    fn products(&self, matrix: &Matrix) -> (usize, usize) {
        if self.transformed { (matrix.channels, POSITIONS) } else { (matrix.depth(), 1) }
    }

    /// Places the matrices from `start`, and counts their floats.
    fn lay_out(&self, start: Shared<f32>) -> (Vec<Encoded>, usize) {
        let mut floats = 0;
        let place = |matrix| {
            let (depth, positions) = self.products(matrix);
            let (balance, panel_size) = (start.skip(floats), self.format.panel_size(depth));
            let panels = balance.skip(depth.next_multiple_of(PAIR));
            floats += depth.next_multiple_of(PAIR) + positions * matrix.panels() * panel_size;
            Encoded { balance, panels, panel_count: matrix.panels(), panel_size }
        };
        (self.matrices.iter().map(place).collect(), floats)
    }

    unsafe fn encode(&self, context: &mut Context, encoded: &[Encoded]) -> Result<(), Error> {
        let (level, weights) = (context.frame.level, context.frame.address::<f32>(self.operand));
        for (matrix, encoded) in self.matrices.iter().zip(encoded).filter(|(matrix, _)| matrix.depth() > 0) {
            let (panels, size, channels) = (matrix.panels(), matrix.depth() * LANES, matrix.channels);
            let grain = (1 << 13) / size;
            if !self.format.is_integer() {
                context.team.run_items(panels, grain, |panel, worker| {
                    let gathered = worker.sums.floats(size);
                    vectorized!(level, simd => matrix.gather(simd, weights.at(0), panel, gathered));
                    self.encode_panel(level, matrix, gathered, encoded, panel, &mut worker.staging);
                });
                continue;
            }
            let gathered = context.common.gathered.reserve::<f32>(panels * (size + channels))?;
            let shares = gathered.skip(panels * size);
            context.team.run_items(panels, grain, |panel, _| {
                vectorized!(level, simd => {
                    matrix.gather(simd, weights.at(0), panel, gathered.at(panel * size));
                    matrix.measure(simd, gathered.at(panel * size), shares.at(panel * channels));
                });
            });
            let balance = std::slice::from_raw_parts_mut(encoded.balance.at(0), self.products(matrix).0);
            // The floor keeps a channel of zeros from dividing by zero.
            balance[..channels].fill(1e-9);
            for shares in std::slice::from_raw_parts(shares.at(0), panels * channels).chunks(channels) {
                balance.iter_mut().zip(shares).for_each(|(sum, share)| *sum += share);
            }
            (channels..balance.len()).step_by(channels).for_each(|tap| balance.copy_within(..channels, tap));
            let inverse: Vec<_> = balance[..channels].iter().map(|size| size.recip()).collect();
            context.team.run_items(panels, grain, |panel, worker| {
                let gathered = gathered.at(panel * size);
                vectorized!(level, simd => for tap in 0..matrix.tap_count() {
                    for (channel, &factor) in inverse.iter().enumerate() {
                        let values = gathered.add((tap * channels + channel) * LANES);
                        store(load(simd, values) * factor, values);
                    }
                });
                self.encode_panel(level, matrix, gathered, encoded, panel, &mut worker.staging);
            });
        }
        Ok(())
    }

    unsafe fn encode_panel(
        &self,
        level: Level,
        matrix: &Matrix,
        gathered: *const f32,
        encoded: &Encoded,
        panel: usize,
        staging: &mut crate::memory::Scratch,
    ) {
        let depth = self.products(matrix).0;
        let encode = |position, source: *const f32| {
            encode_columns(level, self.format, source, LANES, depth, encoded.panel(position, panel));
        };
        if self.transformed {
            transform_weights(level, gathered, depth, staging, encode)
        } else {
            encode(0, gathered)
        }
    }
}
