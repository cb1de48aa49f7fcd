//! Finds NVIDIA's libraries in the system, or in the wheels that pip installs.
//!
//! The bindings open a library by its bare name. Once it has been opened here by its path, the system's loader
//! answers to that name with the same copy.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, mem};

/// The folders of the wheels under `site-packages/nvidia`: one for CUDA 13, and one a library for CUDA 12.
const WHEELS: [&str; 5] = ["cu13", "cuda_nvrtc", "cublas", "cudnn", "nccl"];

/// The toolkit, and the driver in containers and under WSL.
const SYSTEM: [&str; 3] = ["/usr/local/cuda/lib64", "/usr/local/nvidia/lib64", "/usr/lib/wsl/lib"];

pub struct Search {
    /// From `TAPETUM_CUDA_PATH`. They come before the loader's own path.
    chosen: Vec<PathBuf>,
    /// They come after it. Listing them starts Python, so it waits until a library is missing.
    usual: LazyCell<Vec<PathBuf>>,
}

impl Search {
    pub fn new() -> Self {
        let chosen = env::var_os("TAPETUM_CUDA_PATH").unwrap_or_default();
        Self { chosen: with_wheels(env::split_paths(&chosen)), usual: LazyCell::new(usual_folders) }
    }

    /// Opens the first of `names` that is found, for good, and returns its path. The error says why any file
    /// that was found could not be opened.
    pub fn open(&self, names: &[String]) -> Result<PathBuf, Option<String>> {
        let inside = |folders: &[PathBuf]| -> Vec<_> {
            let paths = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
            paths.filter(|path| path.is_file()).collect()
        };
        let usual = std::iter::once(()).flat_map(|()| inside(&self.usual));
        let mut failure = None;
        for path in inside(&self.chosen).into_iter().chain(names.iter().map(PathBuf::from)).chain(usual) {
            match open(&path) {
                Ok(()) => return Ok(path),
                Err(error) if path.is_absolute() => failure = failure.or(Some(error)),
                Err(_) => {}
            }
        }
        Err(failure)
    }
}

/// Opens the files beside `library` whose names start with `prefix`, which it would not find by itself.
pub fn open_beside(library: &Path, prefix: &str) {
    let files = library.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    for file in files.filter(|file| file.file_name().to_string_lossy().starts_with(prefix)) {
        // If this one was needed, the library says so.
        let _ = open(&file.path());
    }
}

fn open(path: &Path) -> Result<(), String> {
    // SAFETY: NVIDIA's libraries may be opened on any thread, and they are never closed.
    let library = unsafe { libloading::Library::new(path) };
    library.map(mem::forget).map_err(|error| match std::error::Error::source(&error) {
        Some(cause) => cause.to_string(),
        None => error.to_string(),
    })
}

/// Each folder, and the wheels' folders in it. The working folder is never searched: it may hold a download.
fn with_wheels(folders: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let with_wheels = |folder: PathBuf| {
        let wheels = WHEELS.map(|wheel| folder.join("nvidia").join(wheel).join("lib"));
        [folder].into_iter().chain(wheels)
    };
    folders.filter(|folder| folder.is_absolute()).flat_map(with_wheels).collect()
}

fn usual_folders() -> Vec<PathBuf> {
    let named = [("CUDA_HOME", "lib64"), ("CUDA_PATH", "lib64"), ("CONDA_PREFIX", "lib")];
    let named = named
        .into_iter()
        .filter_map(|(variable, folder)| Some(PathBuf::from(env::var_os(variable)?).join(folder)));
    let python = Command::new("python3")
        .args(["-c", "import sys; print(*sys.path, sep='\\n')"])
        .stdin(Stdio::null())
        .output();
    let packages =
        python.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    // The wheels come first, since those of one environment fit each other.
    with_wheels(packages.lines().map(PathBuf::from).chain(named).chain(SYSTEM.map(PathBuf::from)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(folder: &Path) -> Search {
        Search { chosen: with_wheels([folder.into()].into_iter()), usual: LazyCell::new(Vec::new) }
    }

    #[test]
    fn a_broken_file_in_a_wheel_is_found_and_named() {
        let packages = tempfile::tempdir().unwrap();
        let names = ["libtapetum-test.so.13".to_string(), "libtapetum-test.so.12".to_string()];
        assert_eq!(search(packages.path()).open(&names), Err(None));

        let wheel = packages.path().join("nvidia/cublas/lib");
        fs::create_dir_all(&wheel).unwrap();
        fs::write(wheel.join(&names[1]), "cut short").unwrap();
        let failure = search(packages.path()).open(&names).unwrap_err().unwrap();
        assert!(failure.contains("cublas/lib/libtapetum-test.so.12"), "{failure}");
    }

    #[test]
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    fn the_loader_finds_the_libraries_of_the_system() {
        let names = ["libtapetum-test.so.1".into(), "libm.so.6".into()];
        assert_eq!(search("/nowhere".as_ref()).open(&names), Ok("libm.so.6".into()));
    }

    #[test]
    fn the_working_folder_is_not_searched() {
        assert!(with_wheels(["", ".", "lib"].into_iter().map(PathBuf::from)).is_empty());
    }
}
