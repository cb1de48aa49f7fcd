//! One process's part of each batch.

use std::ops::Range;

/// Number `part`, from 0, of the `parts` that each batch is cut into, as evenly as can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    part: usize,
    parts: usize,
}

impl Share {
    /// All of each batch.
    pub const WHOLE: Self = Self { part: 0, parts: 1 };

    /// # Panics
    /// Unless `part` is less than `parts`.
    #[track_caller]
    pub fn new(part: usize, parts: usize) -> Self {
        assert!(part < parts, "there is no part {part} of {parts}");
        Self { part, parts }
    }

    /// Its places in a batch of so many `items`. There are none if the batch is too small to go round.
    pub fn of(self, items: usize) -> Range<usize> {
        items * self.part / self.parts..items * (self.part + 1) / self.parts
    }

    /// The places that a loader serves for it. A batch cannot be empty, so an empty share gets an item, to ignore.
    pub fn served(self, items: usize) -> Range<usize> {
        let own = self.of(items);
        own.start..own.end.max(own.start + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_hold_each_item_once_and_serve_none_outside_the_batch() {
        for (items, parts) in (1..20).flat_map(|items| (1..8).map(move |parts| (items, parts))) {
            let shares = (0..parts).map(|part| Share::new(part, parts));
            assert!(shares.clone().flat_map(|share| share.of(items)).eq(0..items));
            assert!(
                shares
                    .map(|share| share.served(items))
                    .all(|served| !served.is_empty() && served.end <= items)
            );
        }
    }
}
