//! Writing an archive's entries: only plain files, only inside one folder, and only so many bytes.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};

use crate::progress::Listener;
use crate::{Error, MAX_EXPANSION, MAX_FILE_BYTES, Result, Stage};

/// What an entry counts for besides its contents, so that millions of empty ones meet the limit too.
const ENTRY_BYTES: u64 = 512;

pub(super) struct Unpacker<'a> {
    archive: &'a Path,
    folder: &'a Path,
    listener: &'a Listener,
    limit: u64,
    used: u64,
    entries: u64,
    expected_entries: Option<u64>,
    /// Each link and its target, below `folder`. They wait for the end, since a target may come later.
    links: Vec<(PathBuf, PathBuf)>,
    buffer: Vec<u8>,
}

impl<'a> Unpacker<'a> {
    pub fn new(archive: &'a Path, length: u64, folder: &'a Path, listener: &'a Listener) -> Result<Self> {
        fs::create_dir_all(folder).map_err(Error::io(folder))?;
        let limit = length.saturating_mul(MAX_EXPANSION).max(MAX_FILE_BYTES);
        let buffer = vec![0; 1 << 16];
        Ok(Self {
            archive,
            folder,
            listener,
            limit,
            used: 0,
            entries: 0,
            expected_entries: None,
            links: Vec::new(),
            buffer,
        })
    }

    /// For `map_err`: blames the archive.
    pub fn unreadable<Cause: Display>(&self) -> impl Fn(Cause) -> Error + use<'a, Cause> {
        let archive = self.archive;
        move |cause| {
            // Some causes quote the bytes that were found.
            let cause: String =
                cause.to_string().chars().filter(|letter| !letter.is_control()).take(120).collect();
            Error::data(
                archive,
                format!("cannot be unpacked ({cause}); get a new copy, or unpack it and give the folder"),
            )
        }
    }

    /// Takes note of an archive's table of contents, so that one over the limit is refused at once.
    pub fn expect(&mut self, entries: usize, bytes: u128) -> Result<()> {
        self.expected_entries = Some(entries as u64);
        self.check_fits(bytes)
    }

    /// The bytes that may still be unpacked.
    pub fn room(&self) -> u64 {
        self.limit - self.used
    }

    pub fn file(&mut self, name: &str, length: u64, contents: &mut dyn Read) -> Result<()> {
        self.count(length)?;
        let path = self.make_room_for(&self.confine(name)?)?;
        let mut file = File::create(&path).map_err(Error::io(&path))?;
        // Reading past the declared length makes the reader test its checksum, and shows up a false length.
        let (mut contents, mut copied) = (contents.take(length + 1), 0);
        while let read @ 1.. = contents.read(&mut self.buffer).map_err(self.unreadable::<io::Error>())? {
            file.write_all(&self.buffer[..read]).map_err(Error::io(&path))?;
            copied += read as u64;
        }
        if copied == length {
            Ok(())
        } else {
            Err(self.unreadable()(format!("{name:?} is not as long as it says")))
        }
    }

    /// A second name for the entry called `target`.
    pub fn hard_link(&mut self, name: &str, target: &str) -> Result<()> {
        self.count(0)?;
        self.links.push((self.confine(name)?, self.confine(target)?));
        Ok(())
    }

    /// A link whose `target` counts from its own folder. It becomes a hard link, so nothing can be written through it.
    pub fn symbolic_link(&mut self, name: &str, target: &str) -> Result<()> {
        if target.starts_with(['/', '\\']) {
            return Err(self.bad_link(name.as_ref()));
        }
        self.hard_link(name, &format!("{name}/../{target}"))
    }

    pub fn finish(self) -> Result<()> {
        for (link, target) in &self.links {
            let target = self.folder.join(target);
            if !target.is_file() {
                return Err(self.bad_link(link));
            }
            let path = self.make_room_for(link)?;
            fs::hard_link(target, &path).map_err(Error::io(&path))?;
        }
        self.listener.tell(Stage::Unpacking, self.entries, Some(self.entries));
        Ok(())
    }

    fn count(&mut self, length: u64) -> Result<()> {
        self.check_fits(u128::from(length) + u128::from(ENTRY_BYTES))?;
        self.used += length + ENTRY_BYTES;
        self.listener.tell(Stage::Unpacking, self.entries, self.expected_entries);
        self.entries += 1;
        Ok(())
    }

    fn check_fits(&self, bytes: u128) -> Result<()> {
        if bytes <= self.room().into() {
            return Ok(());
        }
        let message = format!(
            "would unpack to over {} bytes, the limit for its size; unpack it and give the folder",
            self.limit
        );
        Err(Error::data(self.archive, message))
    }

    /// The relative path that an entry's name stands for, if that stays inside the folder.
    fn confine(&self, name: &str) -> Result<PathBuf> {
        let mut path = PathBuf::new();
        let stays_inside =
            Path::new(&name.replace('\\', "/")).components().all(|component| match component {
                Component::Normal(part) => {
                    path.push(part);
                    true
                }
                Component::CurDir | Component::RootDir => true,
                Component::ParentDir => path.pop(),
                Component::Prefix(_) => false,
            });
        if stays_inside && path.file_name().is_some() {
            return Ok(path);
        }
        Err(Error::data(
            self.archive,
            format!("the entry {name:?} points outside the archive; do not use this file"),
        ))
    }

    fn make_room_for(&self, relative: &Path) -> Result<PathBuf> {
        let path = self.folder.join(relative);
        let parent = path.parent().unwrap_or(self.folder);
        fs::create_dir_all(parent).map_err(Error::io(parent))?;
        Ok(path)
    }

    fn bad_link(&self, link: &Path) -> Error {
        Error::data(
            self.archive,
            format!("the link {link:?} leads to no file in the archive; unpack it and give the folder"),
        )
    }
}
