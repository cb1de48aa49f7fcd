//! Decoded pixels, in memory up to one budget and on disk up to another.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use crate::workers::lock;
use crate::{Channels, Image, Size, cache_folder, memory_ceiling};

/// How much room decoded images may take. Those that fit nowhere are decoded again each epoch, with the
/// same result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CacheBudget {
    /// Bytes of pixels in memory.
    pub memory: u64,
    /// Bytes of pixels in a temporary file, which has no name and so goes when the process does.
    pub disk: u64,
    /// The folder of that file.
    pub folder: PathBuf,
}

impl CacheBudget {
    /// No room at all.
    pub fn none() -> Self {
        Self { memory: 0, disk: 0, folder: PathBuf::new() }
    }
}

impl Default for CacheBudget {
    /// 2 GiB of memory, or a quarter of [what there is](memory_ceiling) if that is less, and 32 GiB in the
    /// [cache folder](cache_folder).
    fn default() -> Self {
        let memory = (memory_ceiling().unwrap_or(u64::MAX) / 4).min(2 << 30);
        Self { memory, disk: 32 << 30, folder: cache_folder() }
    }
}

/// Bytes of pixels that the cache holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheUsage {
    /// In memory.
    pub memory: u64,
    /// On disk.
    pub disk: u64,
}

/// Nothing is ever evicted: an epoch visits every image once, so no image is a better guess than another.
pub(crate) struct Cache {
    slots: Vec<OnceLock<Entry>>,
    memory: Allowance,
    disk: Allowance,
    folder: PathBuf,
    spill: OnceLock<Mutex<Option<Arc<File>>>>,
}

enum Entry {
    Memory(Image),
    Disk { offset: u64, size: Size, channels: Channels },
}

struct Allowance {
    limit: u64,
    used: AtomicU64,
}

impl Allowance {
    fn new(limit: u64) -> Self {
        Self { limit, used: 0.into() }
    }

    /// Takes `bytes` if they fit, and gives the amount that was in use before.
    fn reserve(&self, bytes: u64) -> Option<u64> {
        let grown = |used: u64| (used + bytes <= self.limit).then_some(used + bytes);
        self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grown).ok()
    }
}

impl Cache {
    pub fn new(slots: usize, budget: CacheBudget) -> Self {
        Self {
            slots: std::iter::repeat_with(OnceLock::new).take(slots).collect(),
            memory: Allowance::new(budget.memory),
            disk: Allowance::new(budget.disk),
            folder: budget.folder,
            spill: OnceLock::new(),
        }
    }

    pub fn get(&self, slot: usize) -> Option<Cow<'_, Image>> {
        match *self.slots[slot].get()? {
            Entry::Memory(ref image) => Some(Cow::Borrowed(image)),
            Entry::Disk { offset, size, channels } => {
                let mut pixels = vec![0; size.area() * channels.count()];
                self.with_file(|file| read_at(file, &mut pixels, offset))?;
                Some(Cow::Owned(Image::new(size, channels, pixels)))
            }
        }
    }

    /// Keeps a copy of `image` if there is room.
    pub fn put(&self, slot: usize, image: &Image) {
        let bytes = image.pixels().len() as u64;
        let entry = if self.memory.reserve(bytes).is_some() {
            Entry::Memory(image.clone())
        } else if let Some(offset) = self.disk.reserve(bytes)
            && self.with_file(|file| write_at(file, image.pixels(), offset)).is_some()
        {
            Entry::Disk { offset, size: image.size(), channels: image.channels() }
        } else {
            return;
        };
        // Two threads that race for a slot bring the same pixels.
        self.slots[slot].get_or_init(|| entry);
    }

    pub fn has_budget(&self) -> bool {
        self.memory.limit > 0 || self.disk.limit > 0
    }

    pub fn usage(&self) -> CacheUsage {
        let has_file = self.spill.get().is_some_and(|spill| lock(spill).is_some());
        let used = |allowance: &Allowance| allowance.used.load(Ordering::Relaxed);
        CacheUsage { memory: used(&self.memory), disk: if has_file { used(&self.disk) } else { 0 } }
    }

    /// Runs `access` on the spill file. After any failure the file is dropped, which costs only decoding:
    /// a disk that the cache has filled would have no room for checkpoints.
    fn with_file(&self, access: impl FnOnce(&File) -> io::Result<()>) -> Option<()> {
        let create =
            || std::fs::create_dir_all(&self.folder).and_then(|()| tempfile::tempfile_in(&self.folder));
        let spill = self.spill.get_or_init(|| Mutex::new(create().ok().map(Arc::new)));
        // The lock is not held meanwhile, so threads wait for the disk side by side.
        let file = lock(spill).clone()?;
        access(&file).map_err(|_| *lock(spill) = None).ok()
    }
}

#[cfg(unix)]
fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(unix)]
fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(windows)]
fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    let count = std::os::windows::fs::FileExt::seek_read(file, bytes, offset)?;
    if count == bytes.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

#[cfg(windows)]
fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    let count = std::os::windows::fs::FileExt::seek_write(file, bytes, offset)?;
    if count == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
}
