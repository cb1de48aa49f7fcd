//! How to use a GPU.

use std::env;
use std::path::PathBuf;
use std::str::FromStr;

use tapetum_graph::{Error, Precision};

/// Which GPU to use, and how. The default is the first, in mixed precision.
#[derive(Clone, Debug)]
pub struct CudaOptions {
    /// The GPU's number, in CUDA's order.
    pub index: usize,
    /// How exactly to compute. A GPU older than Ampere has no `bf16`, and always takes `f32`.
    pub precision: Precision,
    /// Where compiled kernels are kept: `cuda` in `TAPETUM_HOME`, or else in Tapetum's folder in the user's cache.
    pub cache: Option<PathBuf>,
    /// What to do without. If it is `None`, `TAPETUM_CUDA_AVOID` says.
    pub avoid: Option<Avoid>,
}

impl Default for CudaOptions {
    fn default() -> Self {
        let home = env::var_os("TAPETUM_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        // Code is never kept in the temporary folder, where other users could change it.
        let cache = home.or_else(|| Some(dirs::cache_dir()?.join("tapetum"))).map(|home| home.join("cuda"));
        Self { index: 0, precision: Precision::default(), cache, avoid: None }
    }
}

/// Parts to do without, to find which one is at fault. It parses from their names, with commas between.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Avoid {
    /// Convolve with plain generated kernels.
    pub cudnn: bool,
    /// Multiply matrices with plain generated kernels.
    pub cublas: bool,
    /// Launch each kernel by itself, and never as a CUDA graph.
    pub graphs: bool,
    /// Wait for each launch, so that an error names the step that caused it.
    pub overlap: bool,
    /// Trust the GPU without checking it first.
    pub check: bool,
}

impl FromStr for Avoid {
    type Err = Error;

    fn from_str(names: &str) -> Result<Self, Error> {
        let mut avoid = Self::default();
        for name in names.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            *match name {
                "cudnn" => &mut avoid.cudnn,
                "cublas" => &mut avoid.cublas,
                "graphs" => &mut avoid.graphs,
                "overlap" => &mut avoid.overlap,
                "check" => &mut avoid.check,
                _ => {
                    let known = "cudnn, cublas, graphs, overlap or check";
                    return Err(Error::Device(format!("TAPETUM_CUDA_AVOID takes {known}, not {name:?}")));
                }
            } = true;
        }
        Ok(avoid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_to_avoid_are_named_exactly() {
        assert_eq!("".parse(), Ok(Avoid::default()));
        assert_eq!("graphs, cudnn".parse(), Ok(Avoid { graphs: true, cudnn: true, ..Avoid::default() }));
        assert!("graph".parse::<Avoid>().unwrap_err().to_string().contains("not \"graph\""));
    }
}
