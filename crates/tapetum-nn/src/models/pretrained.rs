//! Published weights, with what a user of them must know.

use std::path::{Path, PathBuf};

use tapetum_tensor::RandomState;

use super::architecture::Family;
use super::config::{self, Config, Inputs};
use super::{Architecture, BodyAndHead, Hub, Regularization};
use crate::nn::{GlobalPool, Module, Sequential, Weights, sequential};
use crate::{Error, Result};

const CONFIG: &str = "config.json";
const PREPROCESSOR: &str = "preprocessor_config.json";
const WEIGHTS: &str = "model.safetensors";

/// A pretrained network. Each model made from it starts from the same weights and trains on its own.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pretrained {
    /// Its structure.
    pub architecture: Architecture,
    /// The hub id or the folder that the weights came from.
    pub origin: String,
    /// The licence of the weights, if they state one.
    pub licence: Option<String>,
    /// The height and width that it was trained at. Others work too.
    pub size: [usize; 2],
    /// Subtract this from each channel of an image whose values run from 0 to 1.
    pub mean: Vec<f32>,
    /// Then divide each channel by this.
    pub deviation: Vec<f32>,
    /// Those of the original.
    classes: usize,
    original: Box<dyn Module>,
    body: Box<dyn Module>,
}

/// Where a name says that the files are.
enum Source {
    Hub(String),
    Folder(PathBuf),
}

impl Pretrained {
    /// Loads a short name (`resnet34`), a hub id (`timm/resnet50.a1_in1k`), or a folder that timm or
    /// transformers saved a model in. What the cache lacks is downloaded.
    pub fn load(name: &str) -> Result<Self> {
        Self::load_from(name, &Hub::from_environment())
    }

    /// Like [`load`](Self::load), with a hub that is set up in another way or reports progress.
    pub fn load_from(name: &str, hub: &Hub) -> Result<Self> {
        let source = Source::of(name)?;
        let origin = match &source {
            Source::Hub(repository) => repository.clone(),
            Source::Folder(folder) => folder.display().to_string(),
        };
        // The configuration comes first, so that the weights of an unknown network are not fetched.
        let Config { architecture, channels, classes, inputs } =
            config::read(&source.file(CONFIG, hub)?, &origin)?;
        let Inputs { input_size: [_, height, width], mean, std, license } = match inputs {
            Some(inputs) => inputs,
            None => config::read_preprocessor(&source.file(PREPROCESSOR, hub)?, channels)?,
        };
        let path = source.file(WEIGHTS, hub)?;
        let mut weights = Weights::load(&path)?;
        weights.retain(|name, _| !config::UNUSED_WEIGHTS.contains(&name.as_str()));
        let [original, body] = networks(architecture, channels, classes, weights)
            .map_err(|cause| Error::file(&path, format!("{cause}; give the weights of a {architecture}")))?;
        // Many a configuration leaves the licence to the model card.
        let on_card = Architecture::standing_for(&origin).and_then(|known| known.default_licence());
        Ok(Self {
            architecture,
            licence: license.or(on_card.map(String::from)),
            origin,
            size: [height, width],
            mean,
            deviation: std,
            classes,
            original,
            body,
        })
    }

    /// The same weights, in networks that train with this dropout and stochastic depth.
    pub fn regularize(self, rates: Regularization) -> Result<Self> {
        let architecture = self.architecture.regularize(rates);
        let [original, body] =
            networks(architecture, self.mean.len(), self.classes, self.original.weights())?;
        Ok(Self { architecture, original, body, ..self })
    }

    /// The number of features that the [`body`](Self::body) and the [`embedder`](Self::embedder) give.
    pub fn features(&self) -> usize {
        self.architecture.features()
    }

    /// The network without its classifier. [`Architecture::body`] says what shape it gives.
    pub fn body(&self) -> Box<dyn Module> {
        self.body.clone()
    }

    /// From images to one vector each, `[batch, features]`: what the published classifier took.
    pub fn embedder(&self) -> Sequential {
        sequential![self.body(), GlobalPool]
    }

    /// The body under a new [head](Architecture::head) for `classes`. Nothing is frozen yet.
    #[track_caller]
    pub fn classifier(&self, classes: usize) -> BodyAndHead {
        BodyAndHead::new(self.body(), self.architecture.head(classes))
    }

    /// The body under a `head` that takes the [`embedder`](Self::embedder)'s vectors, such as a linear layer
    /// that was fitted on stored ones.
    ///
    /// ```no_run
    /// # use tapetum_nn::models::Pretrained;
    /// # use tapetum_nn::nn::{Linear, Mode, Module};
    /// # use tapetum_tensor::{Tensor, no_grad};
    /// # let images = Tensor::zeros(&[8, 3, 224, 224]);
    /// let pretrained = Pretrained::load("dinov2_small")?;
    /// let features = no_grad(|| pretrained.embedder().forward(&images, Mode::Eval));
    /// let head = Linear::new(pretrained.features(), 37);
    /// // Fit `head` on `features`, and then:
    /// let model = pretrained.with_head(head);
    /// # Ok::<(), tapetum_nn::Error>(())
    /// ```
    pub fn with_head(&self, head: impl Module) -> BodyAndHead {
        BodyAndHead::new(self.body(), sequential![GlobalPool, head])
    }

    /// The network as it was published, with the classifier for the classes that it learned.
    pub fn original(&self) -> Box<dyn Module> {
        self.original.clone()
    }
}

/// The network as published, and its body, from the weights of the first.
fn networks(
    architecture: Architecture,
    channels: usize,
    classes: usize,
    mut weights: Weights,
) -> Result<[Box<dyn Module>; 2]> {
    // The random weights are never used, so they should not move a seeded run's draws.
    let random = RandomState::current();
    let mut body = architecture.body(channels);
    let mut original = if classes == 0 { body.clone() } else { architecture.untrained(channels, classes) };
    random.restore();
    original.load_weights(&weights)?;
    if let Family::Vit(layout) = architecture.family
        && let Some(path) = layout.dialect.body_path().filter(|_| classes > 0)
    {
        weights = weights.under(path);
    }
    let wanted = body.weights();
    weights.retain(|name, _| wanted.contains_key(name));
    body.load_weights(&weights)?;
    Ok([original, body])
}

impl Source {
    /// A short name always means the hub, whatever folders exist; `./resnet34` is the folder.
    fn of(name: &str) -> Result<Self> {
        if let Some(architecture) = Architecture::exactly(name) {
            let none = if Architecture::ALL.contains(&architecture) {
                format!("{name} has no pretrained weights; train it from scratch")
            } else {
                format!(
                    "{name} has no default weights; give a hub id with timm's tag: timm/{architecture}.TAG"
                )
            };
            return Ok(Self::Hub(architecture.default_weights().ok_or(Error::Architecture(none))?.into()));
        }
        let path = Path::new(name);
        if path.is_dir() {
            Ok(Self::Folder(path.into()))
        } else if path.exists() {
            Err(Error::file(path, format!("it is a file; give the folder that holds {CONFIG} and {WEIGHTS}")))
        } else if Hub::is_repository(name) {
            Ok(Self::Hub(name.into()))
        } else if name.contains(std::path::is_separator) {
            Err(Error::file(path, "there is no such folder; give one, a short name or a hub id"))
        } else {
            // timm's own spelling, such as `resnet18.a1_in1k`.
            Architecture::named(name).map(|_| Self::Hub(format!("timm/{name}")))
        }
    }

    fn file(&self, name: &str, hub: &Hub) -> Result<PathBuf> {
        match self {
            Self::Hub(repository) => hub.fetch(repository, name),
            Self::Folder(folder) => Some(folder.join(name)).filter(|path| path.is_file()).ok_or_else(|| {
                Error::file(
                    folder,
                    format!("it has no {name}; give a folder that timm or transformers saved a model in"),
                )
            }),
        }
    }
}
