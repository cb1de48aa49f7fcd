//! MNIST's idx files: a big-endian header of dimensions, then bytes.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use super::item::Origin;
use crate::{Channels, Error, Image, ImageFault, Item, Result, Set, Size, Source, file};

const GZIP: [u8; 2] = [0x1F, 0x8B];

/// The name of an images file has the first of a pair, and that of its labels file has the second.
const NAME_PAIRS: [(&str, &str); 2] = [("images-idx3", "labels-idx1"), ("images.idx3", "labels.idx1")];

/// The contents of an MNIST-style pair of idx files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Idx {
    /// That of each image.
    pub size: Size,
    /// The grey images, one after another.
    pub pixels: Vec<u8>,
    /// One for each image.
    pub labels: Vec<u8>,
}

impl Idx {
    /// Reads the two files, gzipped or not.
    pub fn read(images: &Path, labels: &Path) -> Result<Self> {
        Self::parse((images, &file::read(images)?), (labels, &file::read(labels)?))
    }

    fn parse(images: (&Path, &[u8]), labels: (&Path, &[u8])) -> Result<Self> {
        let ([count, height, width], pixels) =
            parse(images.1).map_err(|message| Error::data(images.0, message))?;
        let ([label_count], classes) = parse(labels.1).map_err(|message| Error::data(labels.0, message))?;
        if count != label_count {
            let message =
                format!("has {label_count} labels for {count} images; use the two files of one pair");
            return Err(Error::data(labels.0, message));
        }
        Ok(Self { size: Size::new(width, height), pixels: pixels.into_owned(), labels: classes.into_owned() })
    }
}

/// The labels file that goes with `path`, if `path` is named like an images file.
pub(super) fn labels_path(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    let (images, labels) = NAME_PAIRS.iter().find(|(images, _)| name.contains(images))?;
    path.is_file().then(|| path.with_file_name(name.replace(images, labels)))
}

/// Reads the pairs among `paths`. If there are several, `t10k` or `test` is the validation set.
pub(super) fn read_files(root: &Path, paths: &[PathBuf]) -> Result<Source> {
    let mut pairs: Vec<_> = paths.iter().filter_map(|images| Some((images, labels_path(images)?))).collect();
    // A file that was unpacked beside its gzipped original is the same data.
    pairs.dedup_by_key(|(images, _)| prefix(images));
    let is_held_out =
        |images: &Path| ["t10k", "test", "val"].iter().any(|word| prefix(images).contains(word));
    pairs.sort_by_key(|(images, _)| is_held_out(images));
    let held_out = pairs.iter().filter(|(images, _)| is_held_out(images)).count();
    if held_out > 1 || pairs.len() - held_out > 1 {
        return Err(Error::data(root, "holds several idx data sets; put each in a folder of its own"));
    }

    let mut source = Source::empty(root);
    for (images, labels) in &pairs {
        let set = (pairs.len() > 1).then(|| if is_held_out(images) { Set::Valid } else { Set::Train });
        let items = items((images, &file::read(images)?), (labels, &file::read(labels)?))?;
        let prefix = prefix(images);
        source.items.extend(items.map(|item| Item { name: format!("{prefix}/{}", item.name), set, ..item }));
    }
    Ok(source)
}

/// What tells a pair from the others: `train` in `train-images-idx3-ubyte.gz`.
fn prefix(images: &Path) -> String {
    let name = file::lower_case_name(images);
    name.rsplit_once("images").map_or("", |(prefix, _)| prefix).trim_end_matches(['-', '_', '.']).to_owned()
}

/// The images of a pair of files, each given as its name and its bytes.
pub(super) fn items(
    images: (&Path, &[u8]),
    labels: (&Path, &[u8]),
) -> Result<impl Iterator<Item = Item> + use<>> {
    let Idx { size, pixels, labels } = Idx::parse(images, labels)?;
    let images: Result<Vec<Image>> = pixels
        .chunks_exact(size.area())
        .map(|pixels| Image::from_pixels(size, Channels::Grey, pixels.to_vec()))
        .collect();
    let labelled = images?.into_iter().zip(labels).enumerate();
    Ok(labelled.map(|(index, (image, class))| {
        Item::new(index.to_string(), Origin::Memory(image), vec![class.to_string()])
    }))
}

/// The dimensions, none of them zero, and the values of a file of unsigned bytes.
fn parse<const RANK: usize>(bytes: &[u8]) -> Result<([usize; RANK], Cow<'_, [u8]>), String> {
    let bytes = if bytes.starts_with(&GZIP) {
        let unpacked = file::read_within_limit(MultiGzDecoder::new(bytes), 0)
            .map_err(|error| format!("its gzip data is damaged ({error}); download it again"))?;
        Cow::Owned(unpacked.ok_or_else(|| ImageFault::TooManyBytes.to_string())?)
    } else {
        Cow::Borrowed(bytes)
    };
    let header_bytes = 4 + 4 * RANK;
    let Some(header) = bytes.get(..header_bytes).filter(|header| header[..4] == [0, 0, 8, RANK as u8]) else {
        return Err(format!("not an idx{RANK} file of unsigned bytes; give MNIST-style images and labels"));
    };
    let words = header.as_chunks().0;
    let dimensions: [usize; RANK] = std::array::from_fn(|axis| u32::from_be_bytes(words[axis + 1]) as usize);
    let declared = dimensions.iter().try_fold(1_usize, |product, &length| product.checked_mul(length));
    let found = bytes.len() - header_bytes;
    if found == 0 || declared != Some(found) {
        return Err(format!("declares {dimensions:?} values but holds {found}; download it again"));
    }
    let values = match bytes {
        Cow::Borrowed(bytes) => Cow::Borrowed(&bytes[header_bytes..]),
        Cow::Owned(mut bytes) => {
            bytes.drain(..header_bytes);
            Cow::Owned(bytes)
        }
    };
    Ok((dimensions, values))
}
