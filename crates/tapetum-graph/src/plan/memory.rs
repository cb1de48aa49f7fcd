//! Lets values whose lives do not overlap share the arena.

use std::ops::Range;

use super::{PADDING, Place, Plan};

const ALIGNMENT: usize = 64;

/// Places the largest slots first, each in the lowest gap that is free for all of its life.
pub(super) fn place(plan: &mut Plan) {
    let mut lives: Vec<Option<Range<usize>>> = vec![None; plan.slots.len()];
    for (time, step) in plan.steps.iter().enumerate() {
        for slot in step.slots() {
            lives[slot].get_or_insert(time..time).end = time + 1;
        }
    }
    let mut waiting: Vec<_> = (plan.slots.iter_mut().zip(lives))
        .filter(|(slot, _)| matches!(slot.place, Place::Arena(_)))
        .filter_map(|(slot, life)| {
            Some(((slot.elements * slot.storage.bytes() + PADDING).next_multiple_of(ALIGNMENT), life?, slot))
        })
        .collect();
    waiting.sort_by_key(|(bytes, ..)| std::cmp::Reverse(*bytes));

    // The memory and life of each placed slot, by ascending address.
    let mut placed: Vec<(Range<usize>, Range<usize>)> = Vec::new();
    for (bytes, life, slot) in waiting {
        let mut start = 0;
        for (memory, _) in placed.iter().filter(|(_, other)| other.start < life.end && life.start < other.end)
        {
            if start + bytes <= memory.start {
                break;
            }
            start = start.max(memory.end);
        }
        slot.place = Place::Arena(start);
        plan.arena_bytes = plan.arena_bytes.max(start + bytes);
        placed
            .insert(placed.partition_point(|(memory, _)| memory.start < start), (start..start + bytes, life));
    }
}
