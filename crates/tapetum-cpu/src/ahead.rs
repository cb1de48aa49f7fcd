//! Fetches memory for the work that comes next while a product keeps the arithmetic units busy.

use std::ops::Range;

use crate::simd::prefetch;

const LINE: usize = 64;

/// Equal runs of cache lines.
#[derive(Clone, Copy, Default)]
struct Runs {
    start: usize,
    lines: usize,
    stride: usize,
    count: usize,
}

/// A queue of cache lines. They are requested a few at a time, since a burst would stall the core.
#[derive(Default)]
pub struct Ahead {
    waiting: Vec<Runs>,
    /// The entries that have been taken up, the last of which is `current`.
    taken: usize,
    current: Runs,
    /// The lines of the current run that have been requested.
    done: usize,
    lines: usize,
    pace: usize,
}

impl Ahead {
    /// Drops what is still waiting.
    pub fn clear(&mut self) {
        self.waiting.clear();
        (self.taken, self.current.count, self.done, self.lines, self.pace) = (0, 0, 0, 0, 0);
    }

    pub fn push(&mut self, addresses: Range<usize>) {
        self.push_rows(addresses, 0, 1);
    }

    /// Queues `count` ranges like `first`, `stride` bytes apart.
    #[inline]
    pub fn push_rows(&mut self, first: Range<usize>, stride: usize, count: usize) {
        let (bytes, count) = if stride <= first.len() {
            (first.len() + stride * (count - 1), 1)
        } else {
            (first.len(), count)
        };
        if bytes > 0 {
            self.lines += bytes.div_ceil(LINE) * count;
            self.waiting.push(Runs { start: first.start, lines: bytes.div_ceil(LINE), stride, count });
        }
    }

    /// Queues part number `part` of `parts` equal ones.
    pub fn push_part(&mut self, addresses: &Range<usize>, part: usize, parts: usize) {
        let cut = |part: usize| addresses.start + (addresses.len() * part / parts).next_multiple_of(LINE);
        self.push(cut(part)..cut(part + 1));
    }

    /// Spreads the queue over products of this many rows and panels in all.
    pub fn spread(&mut self, rows: usize, panels: usize) {
        self.share(rows / crate::product::TILE_ROWS * panels);
    }

    /// Spreads the queue over this many equal shares.
    pub fn share(&mut self, shares: usize) {
        self.pace = self.lines.div_ceil(shares.max(1));
    }

    /// The lines of a share, which a product takes for one panel of a register tile.
    #[inline(always)]
    pub fn pace(&self) -> usize {
        self.pace
    }

    /// Requests the next lines.
    #[inline(always)]
    pub fn advance(&mut self, mut allowance: usize) {
        let (mut runs, mut done) = (self.current, self.done);
        while allowance > 0 {
            if runs.count == 0 {
                let Some(&next) = self.waiting.get(self.taken) else {
                    self.pace = 0;
                    break;
                };
                (runs, self.taken) = (next, self.taken + 1);
            }
            let end = runs.lines.min(done + allowance);
            allowance -= end - done;
            while done < end {
                prefetch(std::ptr::without_provenance::<u8>(runs.start + done * LINE));
                done += 1;
            }
            if done < runs.lines {
                break;
            }
            (runs.start, runs.count, done) = (runs.start + runs.stride, runs.count - 1, 0);
        }
        (self.current, self.done) = (runs, done);
    }
}
