//! The GPUs and libraries that this machine has, and what it lacks.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::{self, CUresult};
use serde::Serialize;
use tapetum_graph::Error;

use crate::handle::{Status, call, out, receive, text};
use crate::search::{Search, open_beside};

/// The major versions of CUDA that the bindings open, the newest first.
const MAJORS: [usize; 2] = [13, 12];

/// Turing, the oldest that CUDA 13 compiles for.
const OLDEST_CAPABILITY: [u32; 2] = [7, 5];

/// What was found of NVIDIA's hardware and software.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Survey {
    /// The GPUs, in CUDA's order.
    pub gpus: Vec<Gpu>,
    /// The driver and the libraries that could be opened.
    pub libraries: Vec<Library>,
    /// Why no GPU can be used, and what to do about it.
    pub problem: Option<String>,
}

/// One NVIDIA GPU.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Gpu {
    /// Such as `NVIDIA H100 80GB HBM3`.
    pub name: String,
    /// All of its memory, used or not.
    pub memory_bytes: usize,
    /// The major and minor compute capability.
    pub capability: [u32; 2],
    /// Why this one cannot be used, whatever is installed.
    pub problem: Option<String>,
}

/// One of NVIDIA's libraries.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Library {
    /// `driver`, `NVRTC`, `cuBLASLt` or `cuDNN`.
    pub name: &'static str,
    /// As the library states it. The driver's is the newest CUDA that it runs.
    pub version: String,
    /// The file, or its bare name if the system's loader found it.
    pub path: PathBuf,
}

impl Survey {
    /// Opens the libraries, once for the process.
    pub fn get() -> &'static Self {
        static SURVEY: OnceLock<Survey> = OnceLock::new();
        SURVEY.get_or_init(|| {
            let mut survey = Self::default();
            survey.problem = survey.fill(&Search::new()).err().map(|error| error.to_string());
            survey
        })
    }

    /// Whether the system has an NVIDIA driver running. Unlike a survey, this opens nothing and takes no time.
    pub fn is_worthwhile() -> bool {
        ["/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1"].iter().any(|path| Path::new(path).exists())
    }

    /// The GPU of this number, or why it cannot be used.
    pub fn usable(&self, index: usize) -> Result<&Gpu, Error> {
        let refuse = |reason: &str| Err(Error::Device(format!("cannot use cuda:{index}: {reason}")));
        match (&self.problem, self.gpus.get(index)) {
            (_, Some(Gpu { problem: Some(problem), .. })) | (Some(problem), _) => refuse(problem),
            (None, None) => refuse(&format!("the last GPU is cuda:{}", self.gpus.len() - 1)),
            (None, Some(gpu)) => Ok(gpu),
        }
    }

    pub(crate) fn version(&self, name: &str) -> &str {
        self.libraries.iter().find(|library| library.name == name).map_or("", |library| &library.version)
    }

    fn fill(&mut self, search: &Search) -> Result<(), Error> {
        let problem = |text: String| Err(Error::Device(text));
        if !cfg!(all(target_os = "linux", target_pointer_width = "64")) {
            return problem("GPUs are supported on 64-bit Linux only, which includes WSL".into());
        }
        let path = search.open(&["libcuda.so.1".into()]).map_err(|failure| {
            let reason = failure.unwrap_or_else(|| "libcuda.so.1 was not found".into());
            Error::Device(format!(
                "there is no NVIDIA driver ({reason}); if this machine has an NVIDIA GPU, install it"
            ))
        })?;
        // SAFETY: the driver is open, and each call writes one number.
        let driver = unsafe { out!(cuDriverGetVersion())? } as usize;
        let (major, version) = (driver / 1000, format!("CUDA {}.{}", driver / 1000, driver % 1000 / 10));
        self.libraries.push(Library { name: "driver", version: version.clone(), path });
        let majors: Vec<_> = MAJORS.into_iter().filter(|&known| known <= major).collect();
        let Some(&newest) = majors.first() else {
            return problem(format!("the NVIDIA driver is for {version}; install version 525 or later"));
        };
        // SAFETY: as above.
        self.gpus = unsafe { gpus()? };
        if self.gpus.is_empty() {
            return problem("the NVIDIA driver finds no GPU; see nvidia-smi and CUDA_VISIBLE_DEVICES".into());
        }
        let lacks = self.open_libraries(search, &majors);
        if lacks.is_empty() { Ok(()) } else { problem(advice(&lacks, newest)) }
    }

    /// Opens the three libraries, and says what is wrong with each that cannot be used.
    fn open_libraries(&mut self, search: &Search, majors: &[usize]) -> Vec<String> {
        let versioned = |stem: &str| majors.iter().map(|major| format!("{stem}.{major}")).collect::<Vec<_>>();
        // Each gives its version and the major version of CUDA that it needs. cuDNN opens the other two.
        type Versions = unsafe fn() -> (String, usize);
        let wanted: [(&str, Vec<String>, Versions); 3] = [
            ("NVRTC", versioned("libnvrtc.so"), nvrtc_versions),
            ("cuBLASLt", versioned("libcublasLt.so"), cublas_versions),
            ("cuDNN", vec!["libcudnn.so.9".into()], cudnn_versions),
        ];
        let mut lacks = Vec::new();
        for (name, files, versions) in wanted {
            match search.open(&files) {
                Ok(path) => {
                    if name == "NVRTC" {
                        open_beside(&path, "libnvrtc-builtins.so.");
                    }
                    // SAFETY: the library is open.
                    let (version, needs) = unsafe { versions() };
                    // The bindings prefer a file without a version in its name, which may be another one.
                    if !majors.contains(&needs) || name == "cuDNN" && !version.starts_with("9.") {
                        lacks.push(format!("{name} {version} for CUDA {needs} does not fit"));
                    }
                    self.libraries.push(Library { name, version, path });
                }
                Err(Some(failure)) => lacks.push(format!("{name} cannot be opened ({failure})")),
                Err(None) => lacks.push(format!("{name} was not found")),
            }
        }
        lacks
    }
}

fn advice(lacks: &[String], major: usize) -> String {
    let wheels = match major {
        12 => "nvidia-cuda-nvrtc-cu12 nvidia-cudnn-cu12",
        _ => "'nvidia-cuda-nvrtc==13.*' nvidia-cudnn-cu13",
    };
    format!(
        "{}; run `pip install {wheels}`, or name the libraries' folders in TAPETUM_CUDA_PATH",
        lacks.join(", ")
    )
}

/// # Safety
/// The driver is open.
unsafe fn gpus() -> Result<Vec<Gpu>, Error> {
    // SAFETY: each call writes one number, or a name of at most the stated length.
    unsafe {
        match sys::cuInit(0) {
            CUresult::CUDA_ERROR_NO_DEVICE => return Ok(Vec::new()),
            status => status.check("starting the NVIDIA driver")?,
        }
        let describe = |index| {
            let device = out!(cuDeviceGet(index))?;
            let attribute =
                |attribute| receive(|value| call!(cuDeviceGetAttribute(value, attribute, device)));
            let capability = [
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? as u32,
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)? as u32,
            ];
            let problem = if capability < OLDEST_CAPABILITY {
                Some("it is too old: the compute capability must be 7.5 or more".into())
            } else if attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
                Some("its driver has no memory pools; on a virtual GPU, turn unified memory on".into())
            } else {
                None
            };
            let name = text(256, |name| _ = sys::cuDeviceGetName(name, 256, device));
            Ok(Gpu { name, memory_bytes: out!(cuDeviceTotalMem_v2(device))?, capability, problem })
        };
        (0..out!(cuDeviceGetCount())?).map(describe).collect()
    }
}

unsafe fn nvrtc_versions() -> (String, usize) {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: the caller has opened NVRTC.
    unsafe { cudarc::nvrtc::sys::nvrtcVersion(&mut major, &mut minor) };
    (format!("{major}.{minor}"), major as usize)
}

unsafe fn cublas_versions() -> (String, usize) {
    // SAFETY: the caller has opened cuBLASLt.
    let version = unsafe { cudarc::cublaslt::sys::cublasLtGetVersion() };
    (dotted(version), version / 10_000)
}

unsafe fn cudnn_versions() -> (String, usize) {
    use cudarc::cudnn::sys::{cudnnGetCudartVersion, cudnnGetVersion};
    // SAFETY: the caller has opened cuDNN.
    unsafe { (dotted(cudnnGetVersion()), cudnnGetCudartVersion() / 1000) }
}

fn dotted(version: usize) -> String {
    format!("{}.{}.{}", version / 10_000, version / 100 % 100, version % 100)
}
