//! Archives, URLs and named data sets, made into folders once.

mod archive;
#[cfg(feature = "download")]
mod download;
mod known;
mod unpacker;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use archive::is_archive;
pub use known::KnownData;
use xxhash_rust::xxh3::xxh3_64;

use crate::progress::Listener;
use crate::{Error, Progress, Result, cache_folder};

/// Downloads and unpacks into a cache. Whatever is in the cache is whole, however a run was interrupted.
///
/// ```no_run
/// let pets = tapetum_data::Fetcher::default().fetch("pets")?;
/// let photos = pets.join("oxford-iiit-pet/images");
/// # Ok::<(), tapetum_data::Error>(())
/// ```
#[derive(Clone)]
pub struct Fetcher {
    folder: PathBuf,
    mirror: Option<String>,
    pub(crate) listener: Listener,
}

impl Default for Fetcher {
    /// Uses the [cache folder](cache_folder), and the mirror in `TAPETUM_DATA_MIRROR` if that is set.
    fn default() -> Self {
        let mirror = std::env::var("TAPETUM_DATA_MIRROR").ok().filter(|mirror| !mirror.is_empty());
        Self { folder: cache_folder(), mirror, listener: Listener::default() }
    }
}

impl Fetcher {
    /// Keeps downloads and unpacked archives below `folder`.
    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), ..self }
    }

    /// Takes each named data set's files from `mirror/name/file`.
    pub fn mirror(self, mirror: impl Into<String>) -> Self {
        Self { mirror: Some(mirror.into()), ..self }
    }

    /// Calls `listener` as downloading and unpacking advance.
    pub fn on_progress(self, listener: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { listener: Listener(Some(Arc::new(listener))), ..self }
    }

    /// A local path for `data`. A URL or a [known name](KnownData) is downloaded, an archive is unpacked,
    /// and any other path that exists is returned as it is.
    pub fn fetch(&self, data: impl AsRef<Path>) -> Result<PathBuf> {
        let data = data.as_ref();
        if let Some(known) = KnownData::meant_by(data) {
            return known.fetch(self);
        }
        let is_url = |text: &&str| text.starts_with("https://") || text.starts_with("http://");
        let path = match data.to_str().filter(is_url) {
            Some(url) => self.download(url, &self.place("downloads", url.as_bytes()))?,
            None => data.to_owned(),
        };
        self.unpack_if_archive(path)
    }

    fn unpack_if_archive(&self, path: PathBuf) -> Result<PathBuf> {
        let metadata = path.metadata().map_err(Error::io(&path))?;
        if !is_archive(&path) {
            return Ok(path);
        }
        let identity =
            format!("{:?} {} {:?}", path.canonicalize().ok(), metadata.len(), metadata.modified().ok());
        let folder = self.place("unpacked", identity.as_bytes());
        make_once(&folder, |partial| {
            if partial.exists() {
                fs::remove_dir_all(partial).map_err(Error::io(partial))?;
            }
            let outcome = archive::unpack(&path, metadata.len(), partial, &self.listener);
            if outcome.is_err() {
                // The first error is the one to report, and the next attempt clears up in any case.
                fs::remove_dir_all(partial).ok();
            }
            outcome
        })?;
        Ok(folder)
    }

    /// Downloads `url` into `folder`, under the name that it ends in.
    fn download(&self, url: &str, folder: &Path) -> Result<PathBuf> {
        let last = url.split(['?', '#']).next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        let name =
            last.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter), "_");
        let path =
            folder.join(Some(name.trim_matches('.')).filter(|name| !name.is_empty()).unwrap_or("data"));
        make_once(&path, |partial| download::download(url, partial, &self.listener))?;
        Ok(path)
    }

    fn place(&self, kind: &str, identity: &[u8]) -> PathBuf {
        self.folder.join(kind).join(format!("{:016x}", xxh3_64(identity)))
    }
}

#[cfg(not(feature = "download"))]
mod download {
    use super::{Error, Listener, Path, Result};

    pub fn download(url: &str, _: &Path, _: &Listener) -> Result<()> {
        Err(Error::data(
            url.as_ref(),
            "this build has no `download` feature; download the file and give its path",
        ))
    }
}

/// Unless `path` exists, has `make` build it under another name and then renames it. Other processes that
/// want the same path wait.
fn make_once(path: &Path, make: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if path.exists() {
        return Ok(());
    }
    let (lock_path, partial) = (hidden_beside(path, "lock"), hidden_beside(path, "partial"));
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).map_err(Error::io(folder))?;
    let _lock = File::create(&lock_path)
        .and_then(|file| file.lock().map(|()| file))
        .map_err(Error::io(&lock_path))?;
    if !path.exists() {
        make(&partial)?;
        fs::rename(&partial, path).map_err(Error::io(path))?;
    }
    Ok(())
}

/// A working file's path, hidden so that no listing takes it for data.
fn hidden_beside(path: &Path, suffix: &str) -> PathBuf {
    path.with_file_name(format!(".{}.{suffix}", path.file_name().unwrap_or_default().display()))
}
