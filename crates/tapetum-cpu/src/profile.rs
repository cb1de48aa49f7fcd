//! Where the time of a step goes.

use std::collections::BTreeMap;
use std::fmt;

use tapetum_graph::Operation;
use tapetum_graph::plan::{Call, Instruction, Slot, Step};

/// The totals of all steps that share a name.
#[derive(Clone, Debug, Default)]
pub struct ProfileRow {
    /// The operation, its shapes and the kernel that ran it.
    pub name: String,
    /// How often it ran.
    pub calls: usize,
    /// Its wall time.
    pub seconds: f64,
    /// The operations that the plain algorithm needs, so Winograd can exceed the processor's peak.
    pub flops: f64,
    /// The size of what it read and wrote, scratch memory aside.
    pub bytes: f64,
}

/// Time, arithmetic and memory traffic for each operation. It prints as a table.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// The slowest first.
    pub rows: Vec<ProfileRow>,
}

impl fmt::Display for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.rows.is_empty() {
            return write!(
                formatter,
                "nothing was computed; tensors are lazy, so read a result inside the profile"
            );
        }
        let total: f64 = self.rows.iter().map(|row| row.seconds).sum();
        writeln!(formatter, "       ms  share  calls  GFLOP/s    GB/s  operation")?;
        for ProfileRow { name, calls, seconds, flops, bytes } in &self.rows {
            let (share, gflops, gigabytes) =
                (100.0 * seconds / total, flops / seconds / 1e9, bytes / seconds / 1e9);
            let milliseconds = 1e3 * seconds;
            writeln!(
                formatter,
                "{milliseconds:9.2} {share:5.1}% {calls:6} {gflops:8.1} {gigabytes:7.1}  {name}"
            )?;
        }
        write!(formatter, "{:9.2} total", 1e3 * total)
    }
}

/// Adds up timed steps by name.
#[derive(Default)]
pub(crate) struct Recorder(BTreeMap<String, ProfileRow>);

impl Recorder {
    /// Counts one call of `step`, which gives its name and its cost.
    pub fn record(&mut self, step: &ProfileRow, seconds: f64) {
        let row = self.0.entry(step.name.clone()).or_default();
        row.calls += 1;
        row.seconds += seconds;
        row.flops += step.flops;
        row.bytes += step.bytes;
    }

    pub fn finish(self) -> Profile {
        let mut rows: Vec<_> = self.0.into_iter().map(|(name, row)| ProfileRow { name, ..row }).collect();
        rows.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        Profile { rows }
    }
}

impl ProfileRow {
    /// The name and cost of one call of a step, which `kernel` runs.
    pub(crate) fn describe(step: &Step, kernel: &str, slots: &[Slot]) -> Self {
        let count = |shape: &[usize]| shape.iter().product::<usize>() as f64;
        let (call, shape, program) = match step {
            Step::Fused { source, shape, program, .. } => (source.as_ref(), shape, &program[..]),
            Step::Whole { call, output } => (Some(call), &output.shape, &[][..]),
        };
        let is_arithmetic =
            |instruction: &&_| matches!(instruction, Instruction::Apply { .. } | Instruction::Reduce { .. });
        let fused = program.iter().filter(is_arithmetic).count();
        let products = call.map_or(0.0, |Call { operation, inputs }| match operation {
            Operation::MatrixProduct => count(&inputs[0].shape) * shape[shape.len() - 1] as f64,
            Operation::Convolution { .. } => count(shape) * count(&inputs[1].shape[1..]),
            Operation::TransposedConvolution { .. } => count(&inputs[0].shape) * count(&inputs[1].shape[1..]),
            Operation::ConvolutionWeightGradient { .. } => count(&inputs[1].shape) * count(&shape[1..]),
            Operation::Attention { .. } => 2.0 * count(shape) * inputs[1].shape[1] as f64,
            Operation::AttentionGradient { .. } => 4.0 * count(&inputs[0].shape) * inputs[1].shape[1] as f64,
            _ => 0.0,
        });
        let name = match call {
            Some(Call { operation, inputs }) => {
                let more = if fused > 0 { format!(" + {fused} fused") } else { String::new() };
                let window = match operation {
                    Operation::Convolution { window, .. }
                    | Operation::TransposedConvolution { window, .. } => {
                        format!(", {}×{}", window.kernel[0], window.kernel[1])
                    }
                    _ => String::new(),
                };
                format!("{} {:?} to {shape:?}{window}{kernel}{more}", operation.name(), inputs[0].shape)
            }
            None if fused == 0 => format!("copy {shape:?}"),
            None => format!("{fused} fused {shape:?}"),
        };
        let bytes = step
            .slots()
            .iter()
            .map(|&slot| (slots[slot].elements * slots[slot].storage.bytes()) as f64)
            .sum();
        Self { name, calls: 1, seconds: 0.0, flops: 2.0 * products + fused as f64 * count(shape), bytes }
    }
}
