//! The recipe that turns a source into loaders.

mod dry_run;
mod evaluation;
mod load;
mod loaders;

use std::path::PathBuf;
use std::sync::Arc;

pub use dry_run::DryRun;
pub use evaluation::Evaluation;
pub use loaders::{DataLoaders, Report};

use crate::loader::DEFAULT_BATCH_SIZE;
use crate::{
    Augment, CacheBudget, Channels, Fetcher, Label, Progress, Resize, Size, Source, SourceOptions, Split,
    Threads, Transform, Workers,
};

/// Where the images are, how they are labelled and split, and what is done to them.
///
/// ```no_run
/// use tapetum_data::{Augment, DataBlock, Label, Split};
///
/// let data = DataBlock::images("pets/images")
///     .label(Label::regex(r"(.+)_\d+\.jpg$")?)
///     .split(Split::random(0.2).seed(42))
///     .size(224)
///     .augment(Augment::standard().min_scale(0.75))
///     .load()?;
/// for batch in data.train.epoch(0) {
///     assert_eq!(batch?.shape, [64, 224, 224, 3]);
/// }
/// # Ok::<(), tapetum_data::Error>(())
/// ```
#[derive(Clone)]
pub struct DataBlock {
    input: Input,
    options: SourceOptions,
    classes: Option<Vec<String>>,
    split: Split,
    size: Option<Size>,
    resize: Option<Resize>,
    whole_frame: Option<Arc<SizeRule>>,
    channels: Option<Channels>,
    background: Option<[u8; 3]>,
    augment: Augment,
    transforms: Vec<Arc<dyn Transform>>,
    batch_size: usize,
    valid_batch_size: Option<usize>,
    balanced: bool,
    strict: bool,
    seed: u64,
    cache: CacheBudget,
    plain_first: bool,
    workers: Arc<dyn Workers>,
}

type SizeRule = dyn Fn(&[Size]) -> Size + Send + Sync;

#[derive(Clone)]
enum Input {
    Path(PathBuf),
    Source(Source),
}

impl DataBlock {
    /// The images at `path`, which is anything that [`Source::open`] recognises.
    pub fn images(path: impl Into<PathBuf>) -> Self {
        Self::from_input(Input::Path(path.into()))
    }

    /// The images of a source that is already listed and labelled.
    pub fn new(source: Source) -> Self {
        Self::from_input(Input::Source(source))
    }

    fn from_input(input: Input) -> Self {
        Self {
            input,
            options: SourceOptions::default(),
            classes: None,
            split: Split::default(),
            size: None,
            resize: None,
            whole_frame: None,
            channels: None,
            background: None,
            augment: Augment::none(),
            transforms: Vec::new(),
            batch_size: DEFAULT_BATCH_SIZE,
            valid_batch_size: None,
            balanced: false,
            strict: false,
            seed: 0,
            cache: CacheBudget::default(),
            plain_first: false,
            workers: Arc::new(Threads::default()),
        }
    }

    /// Labels the files by a rule, in place of their class folders or their table's label column.
    pub fn label(self, label: Label) -> Self {
        Self { options: self.options.label(label), ..self }
    }

    /// The folder or archive that holds a table's files, if they are not beside it.
    pub fn images_in(self, images: impl Into<PathBuf>) -> Self {
        Self { options: self.options.images_in(images), ..self }
    }

    /// Splits each label at `separator`, which makes the data multi-label.
    pub fn label_separator(self, separator: char) -> Self {
        Self { options: self.options.label_separator(separator), ..self }
    }

    /// Fixes the classes and their order. Images of other classes are left out, and counted.
    pub fn classes(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { classes: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// How to choose the validation set. By default the data's own, or else a random fifth.
    pub fn split(self, split: Split) -> Self {
        Self { split, ..self }
    }

    /// The size of the model's input. By default 224, or the [typical size](Source::typical_image) if that
    /// is smaller both ways.
    pub fn size(self, size: impl Into<Size>) -> Self {
        Self { size: Some(size.into()), ..self }
    }

    /// How images of another shape are brought to size. By default they are cropped.
    pub fn resize(self, resize: Resize) -> Self {
        Self { resize: Some(resize), ..self }
    }

    /// Changes two defaults, so that the model sees all of every image: images are squished, to the size that
    /// `rule` picks from the sizes of a few of them. A [`size`](Self::size) or [`resize`](Self::resize) still wins.
    pub fn whole_frame(self, rule: impl Fn(&[Size]) -> Size + Send + Sync + 'static) -> Self {
        Self { whole_frame: Some(Arc::new(rule)), ..self }
    }

    /// The model's channels. By default RGB, unless every image is in memory and grey, as in idx files.
    pub fn channels(self, channels: Channels) -> Self {
        Self { channels: Some(channels), ..self }
    }

    /// The colour behind transparent pixels and around padded images. By default white.
    pub fn background(self, colour: [u8; 3]) -> Self {
        Self { background: Some(colour), ..self }
    }

    /// The random changes to training images. By default there are none.
    pub fn augment(self, augment: Augment) -> Self {
        Self { augment, ..self }
    }

    /// Adds the user's own change to training images.
    pub fn transform(mut self, transform: impl Transform + 'static) -> Self {
        self.transforms.push(Arc::new(transform));
        self
    }

    /// Images in a batch. By default 64.
    pub fn batch_size(self, batch_size: usize) -> Self {
        Self { batch_size, ..self }
    }

    /// Images in a validation or test batch. By default as many as in training.
    pub fn valid_batch_size(self, batch_size: usize) -> Self {
        Self { valid_batch_size: Some(batch_size), ..self }
    }

    /// Whether training draws each class equally often.
    pub fn balanced(self, balanced: bool) -> Self {
        Self { balanced, ..self }
    }

    /// Whether an image or row that would be [left out](crate::ProblemKind::is_left_out) is an error instead.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// The seed of the split, the order and the augmentation. By default 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The room that decoded images may take.
    pub fn cache(self, cache: CacheBudget) -> Self {
        Self { cache, ..self }
    }

    /// Says that the training images will first be read [plain](crate::Loader::plain), as when they are embedded.
    /// Loading then caches them in that form, and not in the one that augmentation needs.
    pub fn plain_first(self) -> Self {
        Self { plain_first: true, ..self }
    }

    /// Where the parallel work runs. By default on a thread for each core.
    pub fn workers(self, workers: Arc<dyn Workers>) -> Self {
        Self { workers, ..self }
    }

    /// How archives and URLs become folders. Replaces any listener that was given before.
    pub fn fetcher(self, fetcher: Fetcher) -> Self {
        Self { options: self.options.fetcher(fetcher), ..self }
    }

    /// Calls `listener` as downloading, unpacking and reading advance, perhaps from several threads.
    pub fn on_progress(mut self, listener: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.options.fetcher = self.options.fetcher.on_progress(listener);
        self
    }
}
