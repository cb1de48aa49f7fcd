//! Unlabelled files, streamed for prediction.

use std::path::PathBuf;
use std::sync::Arc;

use super::prefetch::Prefetch;
use super::{DEFAULT_BATCH_SIZE, check_batch_size};
use crate::{Preprocess, Result, Threads, Workers, workers};

/// Prepares any number of files in order, holding only a few batches at a time.
///
/// ```no_run
/// use tapetum_data::{FileLoader, Inputs, Preprocess};
///
/// for batch in FileLoader::streaming(Inputs::new(["photos"])?, Preprocess::new(224)).batches()? {
///     for (path, row) in &batch.files {
///         match row {
///             Ok(row) => println!("{} is image {row} of {:?}", path.display(), batch.shape),
///             Err(error) => eprintln!("{error}"),
///         }
///     }
/// }
/// # Ok::<(), tapetum_data::Error>(())
/// ```
pub struct FileLoader {
    files: Box<dyn Iterator<Item = PathBuf> + Send>,
    preprocess: Preprocess,
    batch_size: usize,
    workers: Arc<dyn Workers>,
}

/// A run of consecutive files, and the pixels of those that could be read.
pub struct FileBatch {
    /// The pixels, laid out as `shape`.
    pub pixels: Vec<u8>,
    /// `[images, height, width, channels]`. There are no images if every file failed.
    pub shape: [usize; 4],
    /// Every file, in order, with its position among the images or the reason that it has none.
    pub files: Vec<(PathBuf, Result<usize>)>,
}

impl FileLoader {
    /// A loader over `files`, in batches of 64.
    pub fn new(files: impl IntoIterator<Item = impl Into<PathBuf>>, preprocess: Preprocess) -> Self {
        Self::streaming(files.into_iter().map(Into::into).collect::<Vec<_>>(), preprocess)
    }

    /// The same for `files` that are taken as they are needed, on a thread in the background.
    pub fn streaming(
        files: impl IntoIterator<Item = PathBuf, IntoIter: Send + 'static>,
        preprocess: Preprocess,
    ) -> Self {
        let files = Box::new(files.into_iter().fuse());
        Self { files, preprocess, batch_size: DEFAULT_BATCH_SIZE, workers: Arc::new(Threads::default()) }
    }

    /// Files in each batch.
    pub fn batch_size(mut self, batch_size: usize) -> Self {
        self.batch_size = batch_size;
        self
    }

    /// Where the parallel work runs.
    pub fn workers(mut self, workers: Arc<dyn Workers>) -> Self {
        self.workers = workers;
        self
    }

    /// Starts reading in the background.
    pub fn batches(self) -> Result<impl Iterator<Item = FileBatch> + Send> {
        let Self { mut files, preprocess, batch_size, workers } = self;
        check_batch_size(batch_size, files.size_hint().1.unwrap_or(usize::MAX), &preprocess.checked()?)?;
        Ok(Prefetch::start(std::iter::from_fn(move || {
            let paths: Vec<_> = files.by_ref().take(batch_size).collect();
            if paths.is_empty() {
                return None;
            }
            let images = workers::map(&*workers, paths, 1, |path| (preprocess.open(&path), path));
            let mut pixels = Vec::with_capacity(images.len() * preprocess.image_bytes());
            let mut files = Vec::with_capacity(images.len());
            for (image, path) in images {
                let row = pixels.len() / preprocess.image_bytes();
                files.push((path, image.map(|image| pixels.extend_from_slice(image.pixels())).map(|()| row)));
            }
            Some(vec![FileBatch {
                shape: preprocess.batch_shape(pixels.len() / preprocess.image_bytes()),
                pixels,
                files,
            }])
        })))
    }
}
