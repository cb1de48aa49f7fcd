//! From people's image files to batches of 8-bit pixels.
//!
//! A [`Source`] lists labelled images. A [`DataBlock`] reads each one once, names those it cannot use,
//! divides the rest by a [`Split`], and gives a [`Loader`] for each set. A loader yields [`Batch`]es of
//! `[images, height, width, channels]` bytes, [augmented](Augment) for training. A [`Preprocess`] value
//! repeats on any later image exactly what validation did, and a [`FileLoader`] streams files through it.
//!
//! ```
//! use tapetum_data::{Augment, Channels, DataBlock, Image, Source};
//!
//! let shades = (0..100).map(|level| {
//!     let image = Image::from_pixels(28, Channels::Grey, vec![level; 28 * 28]).unwrap();
//!     (image, if level < 50 { "dark" } else { "light" })
//! });
//! let data = DataBlock::new(Source::memory(shades)).augment(Augment::pad_crop(3)).batch_size(16).load()?;
//!
//! assert_eq!(data.classes().names(), ["dark", "light"]);
//! for batch in data.train.epoch(0) {
//!     assert_eq!(batch?.shape, [16, 28, 28, 1]);
//! }
//! # Ok::<(), tapetum_data::Error>(())
//! ```

#![forbid(unsafe_code)]

mod augment;
mod block;
mod check;
mod classes;
mod error;
mod fetch;
mod file;
mod home;
mod limits;
mod loader;
mod memory;
mod pixels;
mod problem;
mod progress;
mod random;
mod source;
mod split;
mod workers;

pub use augment::{Augment, Flip, Operation, Policy, Transform};
pub use block::{DataBlock, DataLoaders, DryRun, Evaluation, Report};
pub use check::Thumbnails;
pub use classes::Classes;
pub use error::{Error, ImageFault, Result};
pub use fetch::{Fetcher, KnownData};
pub use home::cache_folder;
pub use limits::{MAX_BATCH_BYTES, MAX_EXPANSION, MAX_FILE_BYTES, MAX_PIXELS, MAX_SIDE};
pub use loader::{
    Batch, CacheBudget, CacheUsage, ChannelStatistics, Epoch, FileBatch, FileLoader, Loader, Record, Share,
    Targets,
};
pub use memory::memory_ceiling;
pub use pixels::{Channels, Image, Preprocess, Resize, Size, Window};
pub use problem::{Problem, ProblemKind};
pub use progress::{Progress, Stage};
pub use random::Random;
pub use source::{
    Dataset, FileIndex, Idx, Inputs, Item, Label, Listing, Row, Set, Source, SourceOptions, Table,
};
pub use split::{GroupBy, Split};
pub use workers::{Threads, Workers};
