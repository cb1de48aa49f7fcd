use std::io::{Cursor, Write};
use std::path::PathBuf;

use tapetum_data::{DataBlock, Fetcher, Result, Source, SourceOptions};

use crate::support::{Folder, assert_refused, gzip, labelled, mangled, scene};

pub type Entries = Vec<(String, Vec<u8>)>;

pub fn pictures(names: &[&str]) -> Entries {
    names.iter().zip(0..).map(|(name, seed)| (name.to_string(), scene(seed, 4).to_png())).collect()
}

fn zip(entries: &Entries) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in entries {
        writer.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(contents).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn seven_zip(entries: &Entries) -> Vec<u8> {
    let mut writer = sevenz_rust2::ArchiveWriter::new(Cursor::new(Vec::new())).unwrap();
    for (name, contents) in entries {
        writer.push_archive_entry(sevenz_rust2::ArchiveEntry::new_file(name), Some(&contents[..])).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// Written by hand, since the library refuses to write the names that must be refused here.
fn tar_header(name: &str, kind: tar::EntryType, length: u64, target: &str) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
    header.set_entry_type(kind);
    header.set_size(length);
    header.set_cksum();
    header.as_bytes().to_vec()
}

pub fn tar(entries: &Entries) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (name, contents) in entries {
        bytes.extend(tar_header(name, tar::EntryType::Regular, contents.len() as u64, ""));
        bytes.extend(contents);
        bytes.resize(bytes.len().next_multiple_of(512), 0);
    }
    [bytes, vec![0; 1024]].concat()
}

const PACKERS: [fn(&Entries) -> Vec<u8>; 4] = [zip, seven_zip, tar, |entries| gzip(&tar(entries))];

pub fn fetcher(folder: &Folder) -> Fetcher {
    Fetcher::default().folder(folder.join("cache"))
}

fn unpack(folder: &Folder, archive: &[u8]) -> Result<PathBuf> {
    fetcher(folder).fetch(folder.write("data.bin", archive))
}

#[test]
fn every_format_is_known_by_content_and_read_like_a_folder() {
    let entries = pictures(&["pets/cat/1.png", "pets\\dog\\é 2.png", "__MACOSX/pets/cat/._1.png"]);
    for pack in PACKERS {
        let folder = Folder::new();
        let options = SourceOptions::default().fetcher(fetcher(&folder));
        let source = Source::open_with(folder.write("data.bin", pack(&entries)), &options).unwrap();
        assert_eq!(labelled(&source), ["cat/1.png=cat", "dog/é 2.png=dog"]);
        assert_eq!(source.items()[1].open().unwrap(), scene(1, 4));
    }
}

#[test]
fn a_table_finds_its_images_in_an_archive() {
    let folder = Folder::new();
    let table = folder.write("trainLabels.csv", "id,label\n1,a\n2,b\n3,a\n");
    let archive =
        folder.write("train.7z", seven_zip(&pictures(&["train/1.png", "train/2.png", "train/3.png"])));
    for block in [DataBlock::images(&table), DataBlock::images(&table).images_in(archive)] {
        let report = block.fetcher(fetcher(&folder)).check().unwrap();
        assert_eq!((report.train_items, report.valid_items, report.left_out), (2, 1, 0));
    }
}

#[test]
fn an_archive_is_unpacked_once_and_again_when_it_changes() {
    let folder = Folder::new();
    let first = unpack(&folder, &zip(&pictures(&["1.png"]))).unwrap();
    std::fs::write(first.join("mark"), "").unwrap();
    assert!(fetcher(&folder).fetch(folder.join("data.bin")).unwrap().join("mark").exists());
    assert!(unpack(&folder, &zip(&pictures(&["1.png", "2.png"]))).unwrap().join("2.png").exists());
}

#[test]
fn no_entry_lands_outside_the_folder() {
    for pack in PACKERS {
        for name in ["../../../out.png", "a/../../out.png", "..\\out.png"] {
            let folder = Folder::new();
            assert_refused(unpack(&folder, &pack(&pictures(&[name]))), "points outside");
            assert!(!folder.join("out.png").exists() && !folder.join("cache/unpacked/out.png").exists());
        }
    }
    let folder = Folder::new();
    let outside = folder.join("out.png");
    unpack(&folder, &zip(&pictures(&[outside.to_str().unwrap()]))).ok();
    assert!(!outside.exists());
}

#[test]
fn links_work_only_inside_the_archive() {
    let with_link =
        |kind, target| [tar_header("b/2.png", kind, 0, target), tar(&pictures(&["a/1.png"]))].concat();
    for (kind, target) in [(tar::EntryType::Link, "a/1.png"), (tar::EntryType::Symlink, "../a/1.png")] {
        let folder = Folder::new();
        let unpacked = unpack(&folder, &with_link(kind, target)).unwrap();
        assert_eq!(std::fs::read(unpacked.join("b/2.png")).unwrap(), scene(0, 4).to_png());
    }
    assert_refused(
        unpack(&Folder::new(), &with_link(tar::EntryType::Symlink, "../../../../data.bin")),
        "points outside",
    );
    assert_refused(
        unpack(&Folder::new(), &with_link(tar::EntryType::Symlink, "/a/1.png")),
        "leads to no file",
    );
}

#[test]
fn an_archive_over_the_expansion_limit_is_refused_before_it_is_written() {
    let huge = gzip(&tar_header("huge.png", tar::EntryType::Regular, 1 << 40, ""));
    assert_refused(unpack(&Folder::new(), &huge), "the limit for its size");
}

#[test]
fn a_cut_archive_leaves_nothing_that_could_pass_for_data() {
    let entries = pictures(&["a/1.png", "a/2.png", "b/3.png"]);
    let at_an_entry = tar(&entries)[..2048].to_vec();
    let cuts = PACKERS.map(|pack| pack(&entries)).map(|bytes| bytes[..bytes.len() * 6 / 10].to_vec());
    for cut in cuts.into_iter().chain([at_an_entry]) {
        let folder = Folder::new();
        assert_refused(unpack(&folder, &cut), "cannot be unpacked");
        assert!(
            std::fs::read_dir(folder.join("cache/unpacked"))
                .unwrap()
                .all(|entry| entry.unwrap().path().is_file())
        );
    }
    assert_refused(unpack(&Folder::new(), b"Rar!\x1A\x07\x00"), "RAR is not supported");
}

#[test]
fn mangled_archives_unpack_or_fail_in_one_line() {
    for pack in PACKERS {
        for bytes in mangled(&pack(&pictures(&["a/1.png", "b/2.png"]))) {
            if let Err(error) = unpack(&Folder::new(), &bytes) {
                assert!(!error.to_string().contains('\n'), "{error}");
            }
        }
    }
}
