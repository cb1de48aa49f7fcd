//! Reading zip, tar, tar.gz and 7z archives, which are known by their content.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use sevenz_rust2::{ArchiveReader, Password};
use tar::EntryType;
use zip::ZipArchive;

use super::unpacker::Unpacker;
use crate::progress::Listener;
use crate::{Error, Result, file};

enum Format {
    Zip,
    SevenZip,
    Tar,
    GzippedTar,
    Unsupported(&'static str),
}

fn recognise(path: &Path) -> Option<Format> {
    let head = file::head(path);
    match head[..] {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Format::Zip),
        [b'7', b'z', 0xBC, 0xAF, ..] => Some(Format::SevenZip),
        // Of all that is gzipped, only an idx file is read as it is.
        [0x1F, 0x8B, ..] if !file::lower_case_name(path).ends_with("ubyte.gz") => Some(Format::GzippedTar),
        [b'R', b'a', b'r', b'!', 0x1A, ..] => Some(Format::Unsupported("RAR")),
        [0xFD, b'7', b'z', b'X', b'Z', ..] => Some(Format::Unsupported("xz")),
        [b'B', b'Z', b'h', _, 0x31, 0x41, ..] => Some(Format::Unsupported("bzip2")),
        [0x28, 0xB5, 0x2F, 0xFD, ..] => Some(Format::Unsupported("Zstandard")),
        _ => (head.get(257..262) == Some(b"ustar")).then_some(Format::Tar),
    }
}

pub(crate) fn is_archive(path: &Path) -> bool {
    path.is_file() && recognise(path).is_some()
}

/// Unpacks the archive at `path`, which is `length` bytes long, into `folder`.
pub(super) fn unpack(path: &Path, length: u64, folder: &Path, listener: &Listener) -> Result<()> {
    let reader = BufReader::with_capacity(1 << 16, File::open(path).map_err(Error::io(path))?);
    let mut unpacker = Unpacker::new(path, length, folder, listener)?;
    match recognise(path) {
        Some(Format::Zip) => unpack_zip(reader, &mut unpacker),
        Some(Format::SevenZip) => unpack_seven_zip(reader, &mut unpacker),
        Some(Format::GzippedTar) => unpack_tar(MultiGzDecoder::new(reader), &mut unpacker),
        Some(Format::Tar) | None => unpack_tar(reader, &mut unpacker),
        Some(Format::Unsupported(name)) => {
            Err(Error::data(path, format!("{name} is not supported; unpack it and give the folder")))
        }
    }?;
    unpacker.finish()
}

fn unpack_zip(reader: BufReader<File>, unpacker: &mut Unpacker) -> Result<()> {
    let mut archive = ZipArchive::new(reader).map_err(unpacker.unreadable())?;
    unpacker.expect(archive.len(), archive.decompressed_size().unwrap_or_default())?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(unpacker.unreadable())?;
        let name = entry.name().map_err(unpacker.unreadable())?.into_owned();
        if entry.is_symlink() {
            let target = io::read_to_string(entry.take(4096)).map_err(unpacker.unreadable())?;
            unpacker.symbolic_link(&name, &target)?;
        } else if !entry.is_dir() {
            unpacker.file(&name, entry.size(), &mut entry)?;
        }
    }
    Ok(())
}

fn unpack_seven_zip(reader: BufReader<File>, unpacker: &mut Unpacker) -> Result<()> {
    let mut archive = ArchiveReader::new(reader, Password::empty()).map_err(unpacker.unreadable())?;
    let entries = &archive.archive().files;
    unpacker.expect(entries.len(), entries.iter().map(|entry| u128::from(entry.size())).sum())?;
    let mut outcome = Ok(());
    let walked = archive.for_each_entries(|entry, contents| {
        if outcome.is_ok() && !entry.is_directory() {
            outcome = unpacker.file(entry.name(), entry.size(), contents);
        }
        Ok(outcome.is_ok())
    });
    outcome.and(walked.map_err(unpacker.unreadable()))
}

fn unpack_tar(reader: impl Read, unpacker: &mut Unpacker) -> Result<()> {
    let mut archive = tar::Archive::new(reader.take(unpacker.room()));
    for entry in archive.entries().map_err(unpacker.unreadable())? {
        let mut entry = entry.map_err(unpacker.unreadable())?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let target = String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
        match entry.header().entry_type() {
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                unpacker.file(&name, entry.size(), &mut entry)
            }
            EntryType::Link => unpacker.hard_link(&name, &target),
            EntryType::Symlink => unpacker.symbolic_link(&name, &target),
            _ => Ok(()),
        }?;
    }
    // A whole archive ends in two empty blocks, of which one has been read, and gzip's checksum follows them.
    match io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(unpacker.unreadable())? {
        0 => Err(unpacker.unreadable()("it ends early")),
        _ => Ok(()),
    }
}
