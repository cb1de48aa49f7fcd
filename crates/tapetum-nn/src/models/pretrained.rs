//! Published weights, with what a user of them must know.

use std::path::{Path, PathBuf};

use tapetum_tensor::RandomState;

use super::config::{self, Config, Inputs};
use super::{Architecture, BodyAndHead, Hub, fastai_head};
use crate::nn::{Module, Weights};
use crate::{Error, Result};

const CONFIG: &str = "config.json";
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
    original: Box<dyn Module>,
    body: Box<dyn Module>,
}

/// Where a name says that the files are.
enum Source {
    Hub(String),
    Folder(PathBuf),
}

impl Pretrained {
    /// Loads a short name (`resnet34`), a hub id (`timm/resnet50.a1_in1k`), or a folder with timm's
    /// `config.json` and `model.safetensors`. What the cache lacks is downloaded.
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
        let (architecture, config) = config::read(&source.file(CONFIG, hub)?, &origin)?;
        let Config { num_classes, pretrained_cfg: Inputs { input_size, mean, std, license } } = config;
        let [channels, height, width] = input_size;
        let path = source.file(WEIGHTS, hub)?;
        let mut weights = Weights::load(&path)?;

        // The random weights are never used, so they should not move a seeded run's draws.
        let random = RandomState::current();
        let mut body = architecture.body(channels);
        let mut original =
            if num_classes == 0 { body.clone() } else { architecture.untrained(channels, num_classes) };
        random.restore();
        let misfit = |cause| Error::file(&path, format!("{cause}; give the weights of a {architecture}"));
        original.load_weights(&weights).map_err(misfit)?;
        let wanted = body.weights();
        weights.retain(|name, _| wanted.contains_key(name));
        body.load_weights(&weights)?;
        Ok(Self {
            architecture,
            origin,
            licence: license,
            size: [height, width],
            mean,
            deviation: std,
            original,
            body,
        })
    }

    /// The number of channels that the [`body`](Self::body) gives.
    pub fn features(&self) -> usize {
        self.architecture.features()
    }

    /// The network up to its last feature map, `[batch, features, height, width]`.
    pub fn body(&self) -> Box<dyn Module> {
        self.body.clone()
    }

    /// The body under a new [`fastai_head`] for `classes`. Nothing is frozen yet.
    #[track_caller]
    pub fn classifier(&self, classes: usize) -> BodyAndHead {
        BodyAndHead::new(self.body(), fastai_head(self.features(), classes))
    }

    /// The network as it was published, with the classifier for the classes that it learned.
    pub fn original(&self) -> Box<dyn Module> {
        self.original.clone()
    }
}

impl Source {
    /// A short name always means the hub, whatever folders exist; `./resnet34` is the folder.
    fn of(name: &str) -> Result<Self> {
        if let Some(architecture) = Architecture::exactly(name) {
            let none =
                || Error::Architecture(format!("{name} has no pretrained weights; train it from scratch"));
            return Ok(Self::Hub(architecture.default_weights().ok_or_else(none)?.into()));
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
                Error::file(folder, format!("it has no {name}; give a folder that timm saved a model in"))
            }),
        }
    }
}
