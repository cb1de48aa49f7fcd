//! The data sets that can be asked for by name.

use std::path::{Path, PathBuf};

use crate::{Fetcher, Label, Result, Source, SourceOptions};

/// A public data set that a name stands for, unless a file or folder has that name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KnownData {
    /// What to type.
    pub name: &'static str,
    /// Whether the images were cut from ImageNet, so that pretrained weights have seen its validation set.
    pub overlaps_imagenet: bool,
    /// The names of the classes, if its files only number them.
    pub class_names: &'static [&'static str],
    site: &'static str,
    files: &'static [&'static str],
    /// The folder to read, below the unpacked archive.
    folder: &'static str,
    label_pattern: Option<&'static str>,
}

const MNIST: KnownData = KnownData {
    name: "mnist",
    overlaps_imagenet: false,
    site: "https://ossci-datasets.s3.amazonaws.com/mnist",
    files: &[
        "train-images-idx3-ubyte.gz",
        "train-labels-idx1-ubyte.gz",
        "t10k-images-idx3-ubyte.gz",
        "t10k-labels-idx1-ubyte.gz",
    ],
    folder: "",
    label_pattern: None,
    class_names: &[],
};

const FASTAI: &str = "https://s3.amazonaws.com/fast-ai-imageclas";

impl KnownData {
    /// Zalando Research's Fashion-MNIST.
    pub const FASHION_MNIST: Self = Self {
        name: "fashion-mnist",
        site: "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
        class_names: &[
            "T-shirt/top",
            "Trouser",
            "Pullover",
            "Dress",
            "Coat",
            "Sandal",
            "Shirt",
            "Sneaker",
            "Bag",
            "Ankle boot",
        ],
        ..MNIST
    };

    /// Every known data set.
    pub const ALL: [Self; 5] = [
        MNIST,
        Self::FASHION_MNIST,
        Self {
            name: "cifar10",
            site: "https://s3.amazonaws.com/fast-ai-sample",
            files: &["cifar10.tgz"],
            ..MNIST
        },
        Self {
            name: "pets",
            site: FASTAI,
            files: &["oxford-iiit-pet.tgz"],
            folder: "oxford-iiit-pet/images",
            label_pattern: Some(r"(.+)_\d+\.jpg$"),
            ..MNIST
        },
        Self {
            name: "imagenette",
            overlaps_imagenet: true,
            site: FASTAI,
            files: &["imagenette2-320.tgz"],
            ..MNIST
        },
    ];

    /// The data set that `data` stands for, if it is a known name and not a path that exists.
    pub fn meant_by(data: impl AsRef<Path>) -> Option<Self> {
        let data = data.as_ref();
        Self::ALL
            .into_iter()
            .find(|known| data.as_os_str().eq_ignore_ascii_case(known.name) && !data.exists())
    }

    pub(super) fn fetch(&self, fetcher: &Fetcher) -> Result<PathBuf> {
        let folder = fetcher.folder.join("downloads").join(self.name);
        let mirrored =
            fetcher.mirror.as_ref().map(|mirror| format!("{}/{}", mirror.trim_end_matches('/'), self.name));
        let site = mirrored.as_deref().unwrap_or(self.site);
        let download = |file| fetcher.download(&format!("{site}/{file}"), &folder);
        match self.files {
            [archive] => fetcher.unpack_if_archive(download(archive)?),
            files => files.iter().try_for_each(|file| download(file).map(drop)).map(|()| folder.clone()),
        }
    }

    pub(crate) fn open(&self, options: &SourceOptions) -> Result<Source> {
        let mut options = options.clone();
        if options.label.is_none() {
            options.label = self.label_pattern.map(Label::regex).transpose()?;
        }
        let source = Source::open_with(self.fetch(&options.fetcher)?.join(self.folder), &options)?;
        if self.class_names.is_empty() {
            Ok(source)
        } else {
            source.name_classes(self.class_names.iter().copied())
        }
    }
}
