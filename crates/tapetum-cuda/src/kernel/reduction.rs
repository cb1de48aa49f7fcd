//! Shares a reduction out among threads and blocks.

use std::fmt::Write;

use tapetum_graph::Reduction;

use super::writer::Writer;
use super::{Kernel, THREADS};
use crate::layout::{Address, Layout};

/// Four for each of an H100's 132 multiprocessors. It is the same on every GPU, and so are the sums.
const BLOCKS: usize = 528;

/// The turns of its loop that make a thread worth starting.
const TURNS: usize = 4;

/// The size of the largest state in `reductions.cuh`.
const STATE_BYTES: usize = 16;

const WARP: usize = 32;

/// How `kept` vectors of results, each over `length` turns, are dealt out.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    kept: usize,
    length: usize,
    along: bool,
    /// The threads of a block that work on one result: a power of two.
    team: usize,
    /// The blocks that work on one result.
    splits: usize,
}

impl Share {
    pub fn new(kept: usize, length: usize, along: bool, lanes: usize) -> Self {
        let worthwhile = length.div_ceil(TURNS).next_power_of_two();
        let team = if along {
            worthwhile.max(length.next_power_of_two().min(WARP)).min(THREADS)
        } else {
            // Enough teams side by side to read a whole cache line.
            worthwhile.min(THREADS / kept.next_power_of_two().min(if lanes > 1 { 8 } else { WARP }))
        };
        let splits = (BLOCKS / kept.div_ceil(THREADS / team)).min(length / (team * TURNS)).max(1);
        Self { kept, length, along, team, splits }
    }

    /// The memory for one reduction's partial results, if it has any.
    pub fn partial_bytes(&self, results: usize) -> Option<usize> {
        (self.splits > 1).then_some(results * self.splits * STATE_BYTES)
    }

    /// A kernel that runs `body` on each turn, and writes each of `state0`, `state1`… to its address. A `light`
    /// body would leave memory idle, so the loads of several turns are issued together.
    pub fn kernel(
        &self,
        mut writer: Writer,
        states: &[(Reduction, Address)],
        body: &str,
        light: bool,
    ) -> Kernel {
        writer.include(include_str!("reductions.cuh"));
        let (kept, length) = (writer.index(self.kept), writer.index(self.length));
        let size_bits = writer.word(self.team.ilog2() as usize);
        let (mut start, mut end) = (String::new(), String::new());
        for (number, (reduction, address)) in states.iter().enumerate() {
            let (state, target) = (format!("state{number}"), writer.pointer(*address, "Byte"));
            let _ = writeln!(
                start,
                "{reduction:?} {state}[LANES];\nEACH_LANE {state}[lane] = {reduction:?}::empty();"
            );
            let _ = writeln!(end, "team.conclude({state}, {kept}, {target});");
        }
        let (along, unroll) = (self.along, if light { TURNS } else { 1 });
        let text = format!(
            "const Team<{along}> team((int){size_bits});\n\
             const Index kept = team.kept, length = kept < {kept} ? {length} : 0;\n\
             const Index first = (Index)blockIdx.y * team.size + team.member, step = gridDim.y * team.size;\n\
             {start}float seen = 0.0f;\n\
             const Index turns = (length - first + step - 1) / step;\n\
             #pragma unroll {unroll}\n\
             for (Index turn = 0; turn < turns; turn++) {{\n\
             const Index reduced = first + turn * step;\nseen += 1.0f;\n{body}}}\n{end}"
        );
        writer.finish([self.kept.div_ceil(THREADS / self.team), self.splits], &text)
    }

    /// The kernel that merges the blocks' `partials` into `targets`, each of `results` elements.
    pub fn merge(
        &self,
        layout: &Layout,
        results: usize,
        partials: &[(Reduction, Address)],
        targets: &[(Reduction, Address)],
    ) -> Kernel {
        let mut writer = Writer::new(layout, 1, results * self.splits);
        let mut body = String::new();
        for (number, (reduction, address)) in partials.iter().enumerate() {
            let states = writer.pointer(*address, &format!("{reduction:?}"));
            let _ = writeln!(body, "state{number}[0].merge({states}[kept * length + reduced]);");
        }
        Self { splits: 1, ..Self::new(results, self.splits, true, 1) }.kernel(writer, targets, &body, true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_batch_norm_of_a_resnet_fills_an_h100() {
        for (channels, side) in [(64, 112), (64, 56), (256, 56), (128, 28), (256, 14), (512, 7), (2048, 7)] {
            let share = Share::new(channels / 8, 64 * side * side, false, 8);
            let blocks = share.kept.div_ceil(THREADS / share.team) * share.splits;
            assert!((132..=BLOCKS).contains(&blocks), "{share:?}");
        }
    }

    #[test]
    fn short_reductions_take_one_launch() {
        assert_eq!(Share::new(64, 37, true, 1).partial_bytes(64), None);
        assert_eq!(Share::new(64 * 64, 49, false, 8).partial_bytes(64 * 512), None);
    }
}
