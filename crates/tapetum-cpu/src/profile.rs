//! Where the time of a step goes.

use std::fmt;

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
