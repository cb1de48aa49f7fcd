//! Shares out a product whose left side is encoded a block of rows at a time.

use std::ops::Range;

use tapetum_graph::Error;

use crate::context::{Context, Worker, run_at};

/// The panels whose results go to the fused program together.
pub const CHUNK_PANELS: usize = 4;

/// Blocks depend on shapes alone, so that sums keep their order with any threads.
pub trait Blocked: Sync {
    fn blocks(&self) -> usize;

    /// The pieces that the columns are multiplied in.
    fn chunks(&self) -> usize;

    /// The rows of a block.
    fn rows(&self, block: usize) -> usize;

    /// The floats that the largest encoded block takes.
    fn block_size(&self) -> usize;

    /// Encodes some of a block's rows into their places in `encoded`.
    unsafe fn encode(&self, block: usize, rows: Range<usize>, encoded: *mut f32, worker: &mut Worker);

    /// Multiplies an encoded block by one chunk, and passes the results on.
    unsafe fn multiply(&self, block: usize, chunk: usize, encoded: *const f32, worker: &mut Worker);
}

pub unsafe fn run_blocks(context: &mut Context, work: &impl Blocked) -> Result<(), Error> {
    let (blocks, chunks, size, threads) =
        (work.blocks(), work.chunks(), work.block_size(), context.team.threads());
    if chunks == 1 || blocks.is_multiple_of(threads) || blocks >= 8 * threads {
        context.team.run(blocks, |block, worker| {
            let encoded = worker.encoded.floats(size);
            work.encode(block, 0..work.rows(block), encoded, worker);
            (0..chunks).for_each(|chunk| work.multiply(block, chunk, encoded, worker));
        });
        return Ok(());
    }
    // Too few blocks to keep every thread busy: encode them together, then share out the chunks.
    let (encoded, pieces) =
        (context.common.encoded.reserve::<f32>(blocks * size)?, (4 * threads).div_ceil(blocks));
    context.team.run(blocks * pieces, |task, worker| {
        let (block, rows) = (task / pieces, work.rows(task / pieces));
        work.encode(
            block,
            run_at(rows, rows.div_ceil(pieces), task % pieces),
            encoded.at(block * size),
            worker,
        );
    });
    context.team.run(blocks * chunks, |task, worker| {
        work.multiply(task % blocks, task / blocks, encoded.at(task % blocks * size), worker);
    });
    Ok(())
}
