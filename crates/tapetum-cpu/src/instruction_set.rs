//! Run-time choice of the vector instructions.

use std::fmt;
use std::str::FromStr;

use fearless_simd::Level;
use tapetum_graph::Error;

/// The variable that caps the instruction set.
const CAP_VARIABLE: &str = "TAPETUM_MAX_ISA";

/// A family of kernels, from the slowest to the fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InstructionSet {
    /// What every processor of the target has: NEON on Arm, SSE2 on x86.
    Portable,
    /// AVX2 with FMA.
    Avx2,
    /// The same with 16-bit integer dot products, as Intel's laptops have had since Alder Lake.
    Avx2Vnni,
    /// AVX-512 as Ice Lake and Zen 4 have it, with 16-bit integer dot products.
    Avx512,
    /// The same with `bf16` dot products.
    Avx512Bf16,
    /// The same on AMD's processors, which can add two vectors while they multiply two others.
    Avx512Amd,
}

impl InstructionSet {
    /// Every set, the best last.
    pub const ALL: [Self; 6] =
        [Self::Portable, Self::Avx2, Self::Avx2Vnni, Self::Avx512, Self::Avx512Bf16, Self::Avx512Amd];

    /// Every set that this processor can run, the best last.
    pub fn available() -> Vec<Self> {
        Self::ALL.into_iter().filter(|set| set.level().is_some()).collect()
    }

    /// The best available set under `cap` or, without one, under `TAPETUM_MAX_ISA`.
    pub(crate) fn best(cap: Option<Self>) -> Result<Self, Error> {
        let cap = match (cap, std::env::var(CAP_VARIABLE)) {
            (None, Ok(name)) if !name.is_empty() => Some(name.parse()?),
            _ => cap,
        };
        let allowed = |set: &Self| cap.is_none_or(|cap| *set <= cap);
        Ok(Self::available().into_iter().rfind(allowed).unwrap_or(Self::Portable))
    }

    /// The proof that the processor has this set.
    pub(crate) fn level(self) -> Option<Level> {
        match self {
            Self::Portable => Some(Level::baseline()),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => Level::new().as_avx2().map(Level::Avx2),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2Vnni => Self::Avx2.level().filter(|_| is_x86_feature_detected!("avxvnni")),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => Level::new().as_avx512().map(Level::Avx512),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Bf16 => Self::Avx512.level().filter(|_| is_x86_feature_detected!("avx512bf16")),
            // No other maker has this extension.
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Amd => Self::Avx512Bf16.level().filter(|_| is_x86_feature_detected!("sse4a")),
            #[cfg(not(target_arch = "x86_64"))]
            _ => None,
        }
    }
}

impl fmt::Display for InstructionSet {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Avx2Vnni => "avx2-vnni",
            Self::Avx512 => "avx512",
            Self::Avx512Bf16 => "avx512-bf16",
            Self::Avx512Amd => "avx512-amd",
        })
    }
}

impl FromStr for InstructionSet {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|set| set.to_string().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names = Self::ALL.map(|set| set.to_string()).join(", ");
            Error::Device(format!("{name:?} is not an instruction set; set {CAP_VARIABLE} to one of {names}"))
        })
    }
}
