//! The structure of a network, whatever its family.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use super::catalogue::{OTHER_SIZES, SHORT_NAMES};
use super::head::blank_linear;
use super::small::{MEDIUM_RESNET_FEATURES, SMALL_RESNET_FEATURES, medium_resnet_body, small_resnet_body};
use super::{
    ConvNeXt, ConvNeXtLayout, EfficientNet, EfficientNetLayout, MobileNetV3, MobileNetV3Layout,
    Regularization, ResNet, ResNetLayout, VisionTransformer, VitLayout, config, fastai_head, medium_resnet,
    small_resnet,
};
use crate::nn::{BatchNorm, Lambda, Module, Sequential, sequential};
use crate::{Error, Result};

/// The rate at which a linear head learns well from normalised features.
const HEAD_RATE: f64 = 4e-3;

/// The structure of a network, without weights. It parses from its name.
///
/// ```
/// # use tapetum_nn::models::Architecture;
/// let model = Architecture::named("resnet50")?.untrained(3, 1000);
/// assert_eq!(model.parameter_count(), 25_557_032);
/// assert!(Architecture::named("resnet50d").is_err());
/// # Ok::<(), tapetum_nn::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Architecture {
    name: &'static str,
    pub(super) family: Family,
    /// The hub id and the licence.
    weights: Option<(&'static str, &'static str)>,
    regularization: Regularization,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Family {
    ResNet(ResNetLayout),
    ConvNeXt(ConvNeXtLayout),
    Vit(VitLayout),
    EfficientNet(EfficientNetLayout),
    MobileNetV3(MobileNetV3Layout),
    SmallResNet,
    MediumResNet,
}

impl Architecture {
    /// Those that have a short name. [`named`](Self::named) knows timm's other sizes of these families too.
    pub const ALL: &[Self] = SHORT_NAMES;

    pub(super) const fn new(name: &'static str, family: Family) -> Self {
        Self {
            name,
            family,
            weights: None,
            regularization: Regularization { dropout: 0.0, stochastic_depth: 0.0 },
        }
    }

    pub(super) const fn published(self, repository: &'static str, licence: &'static str) -> Self {
        Self { weights: Some((repository, licence)), ..self }
    }

    /// Looks up a short name (`resnet34`) or the hub id that it stands for, one of timm's names
    /// (`vit_small_patch16_224`), or a hub id of timm's (`timm/resnet50.a1_in1k`). It reads no file and makes
    /// no request.
    pub fn named(name: &str) -> Result<Self> {
        let tagged = name.strip_prefix("timm/").unwrap_or(name);
        let bare = tagged.split_once('.').map_or(tagged, |(bare, _tag)| bare);
        Self::standing_for(name).or_else(|| Self::exactly(bare)).ok_or_else(|| {
            let known = Self::list();
            Error::Architecture(format!("unknown architecture {name:?}; choose from {known}"))
        })
    }

    /// Reads a `config.json` of timm or of transformers.
    ///
    /// # Errors
    /// If the network, or one of its settings, is not implemented exactly.
    pub fn from_config(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(config::read(path, &path.display().to_string())?.architecture)
    }

    /// Hyphens may stand for underscores, as they do in the hub ids of transformers.
    pub(super) fn exactly(name: &str) -> Option<Self> {
        let name = name.replace('-', "_");
        SHORT_NAMES.iter().chain(OTHER_SIZES).find(|architecture| architecture.name == name).copied()
    }

    /// The one whose short name stands for this hub id.
    pub(super) fn standing_for(repository: &str) -> Option<Self> {
        SHORT_NAMES.iter().find(|architecture| architecture.default_weights() == Some(repository)).copied()
    }

    /// The short names, for messages.
    pub(super) fn list() -> String {
        SHORT_NAMES.iter().map(Self::name).collect::<Vec<_>>().join(", ")
    }

    /// The same with this dropout and stochastic depth. The two small networks have no place for either.
    pub fn regularize(self, regularization: Regularization) -> Self {
        Self { regularization, ..self }
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The hub id of the pretrained weights that its short name stands for, if it has any.
    pub fn default_weights(&self) -> Option<&'static str> {
        self.weights.map(|(repository, _)| repository)
    }

    /// The licence of its [default weights](Self::default_weights), by the hub's identifier.
    pub fn default_licence(&self) -> Option<&'static str> {
        self.weights.map(|(_, licence)| licence)
    }

    /// The number of features that its [`body`](Self::body) gives.
    pub fn features(&self) -> usize {
        match self.family {
            Family::ResNet(layout) => layout.features(),
            Family::ConvNeXt(layout) => layout.features(),
            Family::Vit(layout) => layout.width,
            Family::EfficientNet(layout) => layout.features(),
            Family::MobileNetV3(layout) => layout.features(),
            Family::SmallResNet => SMALL_RESNET_FEATURES,
            Family::MediumResNet => MEDIUM_RESNET_FEATURES,
        }
    }

    /// The usual rate to give `fine_tune`. Networks with layer norms lose what they know at the others' rate.
    pub fn fine_tuning_rate(&self) -> f64 {
        match self.family {
            Family::Vit(_) => 5e-4,
            Family::ConvNeXt(_) => 1e-3,
            _ => 2e-3,
        }
    }

    /// The usual peak rate of one cycle from random weights.
    pub fn scratch_rate(&self) -> f64 {
        match self.family {
            Family::Vit(_) => 5e-4,
            Family::ConvNeXt(_) => 1e-3,
            _ => 3e-3,
        }
    }

    /// The shortest side of at least `pixels` that it takes.
    pub fn fitting_side(&self, pixels: usize) -> usize {
        match self.family {
            Family::Vit(layout) => pixels.max(1).div_ceil(layout.patch).saturating_mul(layout.patch),
            Family::ConvNeXt(_) => pixels.max(ConvNeXtLayout::STRIDE),
            // It halves the image three times, without padding.
            Family::MediumResNet => pixels.max(8),
            Family::SmallResNet => pixels.max(2),
            _ => pixels.max(1),
        }
    }

    /// Refuses a height and width that it cannot take, or whose edges a transformer would not see.
    pub fn check_size(&self, [height, width]: [usize; 2]) -> Result<()> {
        let fitting = [height, width].map(|side| self.fitting_side(side));
        if fitting == [height, width] {
            return Ok(());
        }
        let reason = match self.family {
            Family::Vit(layout) => format!("it cuts images into patches of {} px", layout.patch),
            _ => format!("it needs {} px or more a side", self.fitting_side(1)),
        };
        Err(Error::Setting(format!(
            "{self} cannot take images of {width}x{height}: {reason}; give a size such as {}x{}",
            fitting[1], fitting[0]
        )))
    }

    /// The whole network with its own classifier and random weights, for images of `channels`.
    #[track_caller]
    pub fn untrained(&self, channels: usize, classes: usize) -> Box<dyn Module> {
        let rates = self.regularization;
        match self.family {
            Family::ResNet(layout) => Box::new(ResNet::new(layout, channels, classes).regularize(rates)),
            Family::ConvNeXt(layout) => Box::new(ConvNeXt::new(layout, channels, classes).regularize(rates)),
            Family::Vit(layout) => {
                Box::new(VisionTransformer::new(layout, channels, classes).regularize(rates))
            }
            Family::EfficientNet(layout) => {
                Box::new(EfficientNet::new(layout, channels, classes).regularize(rates))
            }
            Family::MobileNetV3(layout) => {
                Box::new(MobileNetV3::new(layout, channels, classes).regularize(rates))
            }
            Family::SmallResNet => Box::new(small_resnet(channels, classes)),
            Family::MediumResNet => Box::new(medium_resnet(channels, classes)),
        }
    }

    /// The network without its classifier, with random weights.
    ///
    /// A ResNet's gives its last feature map, `[batch, features, height, width]`. The other families have
    /// weights after their pool, or no map, and give `[batch, features]`.
    /// [`GlobalPool`](crate::nn::GlobalPool) makes the second of either.
    pub fn body(&self, channels: usize) -> Box<dyn Module> {
        let rates = self.regularization;
        match self.family {
            Family::ResNet(layout) => Box::new(ResNet::body(layout, channels).regularize(rates)),
            Family::ConvNeXt(layout) => Box::new(ConvNeXt::body(layout, channels).regularize(rates)),
            Family::Vit(layout) => Box::new(VisionTransformer::body(layout, channels).regularize(rates)),
            Family::EfficientNet(layout) => Box::new(EfficientNet::body(layout, channels).regularize(rates)),
            Family::MobileNetV3(layout) => Box::new(MobileNetV3::body(layout, channels).regularize(rates)),
            Family::SmallResNet => Box::new(small_resnet_body(channels)),
            Family::MediumResNet => Box::new(medium_resnet_body(channels)),
        }
    }

    /// A new head for fine-tuning its [`body`](Self::body): [fastai's](fastai_head) on a feature map, and
    /// otherwise a linear layer that starts at zero. Before it stands a batch norm or, if the body ends in a
    /// norm, a constant factor, which lets the head learn quickly at the low rate that such a body needs.
    #[track_caller]
    pub fn head(&self, classes: usize) -> Sequential {
        let features = self.features();
        match self.family {
            Family::ResNet(_) | Family::SmallResNet | Family::MediumResNet => fastai_head(features, classes),
            Family::ConvNeXt(_) | Family::Vit(_) => {
                let gain = HEAD_RATE / self.fine_tuning_rate();
                sequential![Lambda::new(move |features| features * gain), blank_linear(features, classes)]
            }
            Family::EfficientNet(_) | Family::MobileNetV3(_) => {
                sequential![BatchNorm::new(features), blank_linear(features, classes)]
            }
        }
    }
}

impl FromStr for Architecture {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::named(name)
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name)
    }
}
