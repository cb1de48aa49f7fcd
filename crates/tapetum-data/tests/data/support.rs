//! Pictures, files and assertions that the tests share.

use std::fmt::Debug;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use exif::experimental::Writer;
use exif::{Field, In, Tag, Value};
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ExtendedColorType, ImageEncoder, ImageFormat};
use tapetum_data::{
    Batch, Channels, DataBlock, Image, Loader, Problem, ProblemKind, Random, Result, Size, Source,
};
use tempfile::TempDir;

/// A temporary folder.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A different picture at each of `names`.
    pub fn of_images(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let folder = Self::new();
        for (name, seed) in names.into_iter().zip(0..) {
            folder.write(name.as_ref(), scene(seed, 16).to_png());
        }
        folder
    }

    /// `count` pictures in each of `folders`.
    pub fn of_classes(folders: &[&str], count: usize) -> Self {
        Self::of_images(
            folders.iter().flat_map(|folder| (0..count).map(move |number| format!("{folder}/{number}.png"))),
        )
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        path
    }

    pub fn block(&self) -> DataBlock {
        DataBlock::images(self.path())
    }
}

/// A smooth, colourful picture that differs for each seed.
pub fn scene(seed: u64, size: impl Into<Size>) -> Image {
    let mut pixels = vec![0; 5 * 5 * 3];
    Random::new(seed, 0, 0).fill(&mut pixels);
    Image::from_pixels(5, Channels::Rgb, pixels).unwrap().resize(size).into_owned()
}

pub fn grey(size: impl Into<Size>, level: impl Fn(usize, usize) -> u8) -> Image {
    let size = size.into();
    let pixels = (0..size.area()).map(|at| level(at % size.width, at / size.width)).collect();
    Image::from_pixels(size, Channels::Grey, pixels).unwrap()
}

/// Small images in memory: `counts[0]` of class `a`, then `counts[1]` of class `b`, and so on.
pub fn in_memory(counts: &[usize]) -> Source {
    let labels = counts.iter().zip('a'..).flat_map(|(&count, class)| std::iter::repeat_n(class, count));
    Source::memory(labels.zip(0..).map(|(class, seed)| (scene(seed, 8), class)))
}

pub fn encode(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

pub fn rgb_buffer(image: &Image) -> image::RgbImage {
    image::RgbImage::from_raw(image.width() as u32, image.height() as u32, image.pixels().to_vec()).unwrap()
}

pub fn jpeg(image: &Image, quality: u8, exif: &[(Tag, Value)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = JpegEncoder::new_with_quality(&mut bytes, quality);
    if !exif.is_empty() {
        let fields: Vec<Field> = exif
            .iter()
            .map(|(tag, value)| Field { tag: *tag, ifd_num: In::PRIMARY, value: value.clone() })
            .collect();
        let mut writer = Writer::new();
        fields.iter().for_each(|field| writer.push_field(field));
        let mut block = Cursor::new(Vec::new());
        writer.write(&mut block, false).unwrap();
        encoder.set_exif_metadata(block.into_inner()).unwrap();
    }
    let rgb = image.to_channels(Channels::Rgb);
    encoder
        .write_image(rgb.pixels(), rgb.width() as u32, rgb.height() as u32, ExtendedColorType::Rgb8)
        .unwrap();
    bytes
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    std::io::copy(&mut flate2::read::GzEncoder::new(bytes, flate2::Compression::fast()), &mut packed)
        .unwrap();
    packed
}

/// `bytes` cut short, and with a few bytes changed, in 300 seeded ways.
pub fn mangled(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..300).map(|round| {
        let mut random = Random::new(7, round, 0);
        let mut bytes = bytes.to_vec();
        for _ in 0..random.up_to(4) {
            // Headers matter most, so half of the changes fall near the start.
            let reach = if random.chance(0.5) { bytes.len().min(64) } else { bytes.len() };
            bytes[random.up_to(reach - 1)] = [0, 255, random.up_to(255) as u8][random.up_to(2)];
        }
        if random.chance(0.4) {
            bytes.truncate(random.up_to(bytes.len()));
        }
        bytes
    })
}

pub fn mean_difference(first: &Image, second: &Image) -> f64 {
    assert_eq!((first.size(), first.channels()), (second.size(), second.channels()));
    let differences =
        first.pixels().iter().zip(second.pixels()).map(|(first, second)| f64::from(first.abs_diff(*second)));
    differences.sum::<f64>() / first.pixels().len() as f64
}

pub fn batches(loader: &Loader, epoch: usize) -> Vec<Batch> {
    loader.epoch(epoch).collect::<Result<_>>().unwrap()
}

pub fn names(loader: &Loader) -> Vec<String> {
    loader.records().map(|record| record.name).collect()
}

/// `name=label` for each item.
pub fn labelled(source: &Source) -> Vec<String> {
    source.items().iter().map(|item| format!("{}={}", item.name(), item.labels().join("+"))).collect()
}

pub fn of_kind(problems: &[Problem], kind: ProblemKind) -> Vec<String> {
    problems
        .iter()
        .filter(|problem| problem.kind == kind)
        .map(|problem| problem.to_string().replace('\\', "/"))
        .collect()
}

/// Asserts a one-line error that holds `expected`.
#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, expected: &str) {
    let message = result.unwrap_err().to_string();
    assert!(
        message.contains(expected) && !message.contains('\n'),
        "expected {expected:?} in one line: {message}"
    );
}

/// Asserts that there is exactly one finding of `kind`, and that it holds every one of `expected`.
#[track_caller]
pub fn assert_finding(problems: &[Problem], kind: ProblemKind, expected: &[&str]) {
    let found = of_kind(problems, kind);
    assert!(
        found.len() == 1 && expected.iter().all(|text| found[0].contains(text)),
        "expected {expected:?} in {found:?}"
    );
}
