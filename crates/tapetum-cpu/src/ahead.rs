//! Fetches memory for the work that comes next while a product keeps the arithmetic units busy.

use std::collections::VecDeque;
use std::ops::Range;

use crate::simd::prefetch;

const LINE: usize = 64;

/// A queue of cache lines. They are requested a few at a time, since a burst would stall the core.
#[derive(Default)]
pub struct Ahead {
    /// Ranges of addresses.
    waiting: VecDeque<Range<usize>>,
    lines: usize,
    pace: usize,
}

impl Ahead {
    /// Drops what is still waiting.
    pub fn clear(&mut self) {
        self.waiting.clear();
        (self.lines, self.pace) = (0, 0);
    }

    #[inline]
    pub fn push(&mut self, addresses: Range<usize>) {
        self.lines += addresses.len().div_ceil(LINE);
        match self.waiting.back_mut() {
            Some(last) if last.end == addresses.start => last.end = addresses.end,
            _ => self.waiting.push_back(addresses),
        }
    }

    /// Queues part number `part` of `parts` equal ones.
    pub fn push_part(&mut self, addresses: &Range<usize>, part: usize, parts: usize) {
        let cut = |part: usize| addresses.start + (addresses.len() * part / parts).next_multiple_of(LINE);
        self.push(cut(part)..cut(part + 1));
    }

    /// Spreads the queue over products of this many rows and panels in all.
    pub fn spread(&mut self, rows: usize, panels: usize) {
        self.pace = self.lines.div_ceil((rows / crate::product::TILE_ROWS * panels).max(1));
    }

    /// Requests the share of `panels` register tiles.
    #[inline(always)]
    pub fn advance(&mut self, panels: usize) {
        let mut allowance = self.pace * panels * LINE;
        while allowance > 0
            && let Some(first) = self.waiting.front_mut()
        {
            let bytes = allowance.min(first.len().next_multiple_of(LINE));
            request(first.start..first.start + bytes);
            (first.start, allowance) = (first.start + bytes, allowance - bytes);
            if first.start >= first.end {
                self.waiting.pop_front();
            }
        }
    }
}

/// Requests a range of addresses at once.
#[inline(always)]
pub fn request(addresses: Range<usize>) {
    let mut address = addresses.start;
    while address < addresses.end {
        prefetch(std::ptr::without_provenance::<u8>(address));
        address += LINE;
    }
}
