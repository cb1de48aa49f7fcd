//! Compiles kernels with NVRTC: each once, on every core, and with a cache on disk.

use std::collections::HashMap;
use std::ffi::CString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::{fs, io, ptr, thread};

use cudarc::driver::sys as driver;
use cudarc::nvrtc::sys::{self, nvrtcResult};
use tapetum_graph::Error;
use xxhash_rust::xxh3::xxh3_128;

use crate::driver::{Context, Resource};
use crate::handle::{Handle, Status, call, lock, out, receive, text};
use crate::kernel::ENTRY;

/// NVRTC recurses deeply, and would otherwise have a quarter of a main thread's stack.
const STACK_BYTES: usize = 16 << 20;

impl Status for nvrtcResult {
    fn failure(self) -> Option<String> {
        (self != Self::NVRTC_SUCCESS).then(|| format!("{self:?}"))
    }
}

/// A kernel that is loaded on the GPU.
pub struct Function {
    pub raw: driver::CUfunction,
    _module: Resource<driver::CUmodule>,
}

// SAFETY: a function may be launched from any thread.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

type Entry = OnceLock<Result<Arc<Function>, Error>>;

pub struct Compiler {
    context: Arc<Context>,
    /// Such as `sm_90`.
    architecture: String,
    /// For this version of NVRTC and this architecture.
    folder: Option<PathBuf>,
    /// By the hash of their text.
    functions: Mutex<HashMap<u128, Arc<Entry>>>,
}

impl Compiler {
    /// # Safety
    /// NVRTC has been opened.
    pub unsafe fn new(
        context: Arc<Context>,
        capability: [u32; 2],
        version: &str,
        cache: Option<&Path>,
    ) -> Self {
        let architecture = format!("sm_{}{}", capability[0], capability[1]);
        let folder = cache.map(|cache| cache.join(format!("nvrtc-{version}-{architecture}")));
        Self { context, architecture, folder, functions: Mutex::default() }
    }

    /// The function for each text.
    pub fn load(&self, texts: &[&str]) -> Result<Vec<Arc<Function>>, Error> {
        let entry = |text: &&str| {
            let hash = xxh3_128(text.as_bytes());
            (hash, lock(&self.functions).entry(hash).or_default().clone())
        };
        let entries: Vec<_> = texts.iter().map(entry).collect();
        let build = |number: usize| {
            let (hash, entry) = &entries[number];
            entry.get_or_init(|| self.build(texts[number], *hash)).clone()
        };
        let mut missing: Vec<_> =
            (0..texts.len()).filter(|&number| entries[number].1.get().is_none()).collect();
        missing.sort_by_key(|&number| entries[number].0);
        missing.dedup_by_key(|number| entries[*number].0);

        let next = AtomicUsize::new(0);
        let work = || {
            while let Some(&number) = missing.get(next.fetch_add(1, Ordering::Relaxed)) {
                let _ = build(number);
            }
        };
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().map_or(1, usize::from).min(missing.len()) {
                // What no thread could be started for is compiled below.
                let _ = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
            }
        });
        (0..texts.len()).map(build).collect()
    }

    fn build(&self, text: &str, hash: u128) -> Result<Arc<Function>, Error> {
        let path = self.folder.as_ref().map(|folder| folder.join(format!("{hash:032x}")));
        let code = match path.as_deref().and_then(read_cached) {
            Some(code) => code,
            None => {
                let code = self.compile(text)?;
                // Without a cache, the next start is slower and no less right.
                let _ = path.map(|path| write_cached(&path, &code));
                code
            }
        };
        self.context.enter()?;
        // SAFETY: the code is NVRTC's, whole, and it defines the entry.
        unsafe {
            let module = receive(|module| {
                driver::cuModuleLoadData(module, code.as_ptr().cast()).check("cuModuleLoadData")
            })?;
            let module = self.context.own(module, driver::cuModuleUnload);
            let find = |raw| {
                driver::cuModuleGetFunction(raw, module.raw(), ENTRY.as_ptr()).check("cuModuleGetFunction")
            };
            Ok(Arc::new(Function { raw: receive(find)?, _module: module }))
        }
    }

    /// Machine code, not PTX, which a driver older than NVRTC would refuse.
    fn compile(&self, source: &str) -> Result<Vec<u8>, Error> {
        let plain = |text: String| CString::new(text).expect("generated text has no NUL");
        let (source, target) =
            (plain(source.into()), plain(format!("--gpu-architecture={}", self.architecture)));
        let options = [target.as_ptr(), c"--std=c++17".as_ptr()];
        // SAFETY: the strings outlive the calls, and each buffer has the size that NVRTC states.
        unsafe {
            let program =
                out!(nvrtcCreateProgram(source.as_ptr(), c"fused.cu".as_ptr(), 0, ptr::null(), ptr::null()))?;
            let program = Handle::new(program, |mut program| sys::nvrtcDestroyProgram(&mut program));
            let status = sys::nvrtcCompileProgram(program.raw, options.len() as i32, options.as_ptr());
            if let Some(failure) = status.failure() {
                let size = receive(|size| call!(nvrtcGetProgramLogSize(program.raw, size)))?;
                let log = text(size, |log| _ = sys::nvrtcGetProgramLog(program.raw, log));
                let advice = match status {
                    nvrtcResult::NVRTC_ERROR_INVALID_OPTION => "install an NVRTC that knows this GPU",
                    _ => "use the processor, and report this",
                };
                let (architecture, log) = (&self.architecture, log.trim());
                return Err(Error::Device(format!(
                    "compiling for {architecture} failed ({failure}: {log}); {advice}"
                )));
            }
            let mut code = vec![0u8; receive(|size| call!(nvrtcGetCUBINSize(program.raw, size)))?];
            call!(nvrtcGetCUBIN(program.raw, code.as_mut_ptr().cast())).map(|()| code)
        }
    }
}

/// A file is the code and then its hash, since the driver is not told the code's length.
fn read_cached(path: &Path) -> Option<Vec<u8>> {
    let mut code = fs::read(path).ok()?;
    let hash = code.split_off(code.len().checked_sub(size_of::<u128>())?);
    (hash == xxh3_128(&code).to_le_bytes()).then_some(code)
}

fn write_cached(path: &Path, code: &[u8]) -> io::Result<()> {
    let folder = path.parent().expect("inside the cache");
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&[code, &xxh3_128(code).to_le_bytes()].concat())?;
    Ok(file.persist(path).map(drop)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cached_kernel_comes_back_only_if_it_is_whole() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/kernel");
        write_cached(&path, b"machine code").unwrap();
        assert_eq!(read_cached(&path).unwrap(), b"machine code");
        let whole = fs::read(&path).unwrap();
        for length in [0, 5, whole.len() - 1] {
            fs::write(&path, &whole[..length]).unwrap();
            assert_eq!(read_cached(&path), None);
        }
    }
}
