//! Lengths of time, for people.

/// A length of time as `4.2s`, `3m05s` or `1h20m`.
pub(crate) fn clock(seconds: f64) -> String {
    match seconds.round() as u64 {
        0..60 => format!("{seconds:.1}s"),
        whole @ 60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        whole => format!("{}h{:02}m", whole / 3600, whole / 60 % 60),
    }
}
