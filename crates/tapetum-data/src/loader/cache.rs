//! Decoded pixels, in memory up to one budget and on disk up to another.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};

use crate::workers::lock;
use crate::{Channels, Image, Size, cache_folder};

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
    /// 2 GiB of memory and 32 GiB in the [cache folder](cache_folder).
    fn default() -> Self {
        Self { memory: 2 << 30, disk: 32 << 30, folder: cache_folder() }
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
    spill: OnceLock<Mutex<Option<File>>>,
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
                self.at(offset, |file| file.read_exact(&mut pixels))?;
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
            && self.at(offset, |file| file.write_all(image.pixels())).is_some()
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
    fn at(&self, offset: u64, access: impl FnOnce(&mut File) -> io::Result<()>) -> Option<()> {
        let create =
            || std::fs::create_dir_all(&self.folder).and_then(|()| tempfile::tempfile_in(&self.folder));
        let mut spill = lock(self.spill.get_or_init(|| Mutex::new(create().ok())));
        let file = spill.as_mut()?;
        let outcome = file.seek(SeekFrom::Start(offset)).and_then(|_| access(file)).ok();
        if outcome.is_none() {
            *spill = None;
        }
        outcome
    }
}
