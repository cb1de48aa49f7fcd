//! The architectures that have a name.

use std::fmt;
use std::str::FromStr;

use super::small::{SMALL_RESNET_FEATURES, small_resnet_body};
use super::{ResNet, ResNetLayout, small_resnet};
use crate::nn::Module;
use crate::{Error, Result};

/// The structure of a network, without weights. It parses from its name.
///
/// ```
/// # use tapetum_nn::models::Architecture;
/// let model = Architecture::named("resnet50")?.untrained(3, 1000);
/// assert_eq!(model.parameter_count(), 25_557_032);
/// assert!(Architecture::named("resnet50d").is_err());
/// # Ok::<(), tapetum_nn::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Architecture {
    name: &'static str,
    family: Family,
    weights: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    ResNet(ResNetLayout),
    SmallResNet,
}

const fn resnet(name: &'static str, layout: ResNetLayout, weights: &'static str) -> Architecture {
    Architecture { name, family: Family::ResNet(layout), weights: Some(weights) }
}

impl Architecture {
    /// Every architecture. Those that timm has too go by timm's names.
    pub const ALL: &[Self] = &[
        resnet("resnet18", ResNetLayout::RESNET18, "timm/resnet18.tv_in1k"),
        resnet("resnet34", ResNetLayout::RESNET34, "timm/resnet34.tv_in1k"),
        resnet("resnet50", ResNetLayout::RESNET50, "timm/resnet50.a1_in1k"),
        resnet("resnet101", ResNetLayout::RESNET101, "timm/resnet101.a1_in1k"),
        resnet("resnet152", ResNetLayout::RESNET152, "timm/resnet152.a1_in1k"),
        Self { name: "small_resnet", family: Family::SmallResNet, weights: None },
    ];

    /// Looks up a name such as `resnet34`, or the one inside a hub id of timm's, such as
    /// `timm/resnet50.a1_in1k`. It reads no file and makes no request.
    pub fn named(name: &str) -> Result<Self> {
        let tagged = name.strip_prefix("timm/").unwrap_or(name);
        let bare = tagged.split_once('.').map_or(tagged, |(bare, _tag)| bare);
        Self::exactly(bare).ok_or_else(|| {
            let known = Self::list();
            Error::Architecture(format!("unknown architecture {name:?}; choose from {known}"))
        })
    }

    pub(super) fn exactly(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|architecture| architecture.name == name).copied()
    }

    /// All names, for messages.
    pub(super) fn list() -> String {
        Self::ALL.iter().map(Self::name).collect::<Vec<_>>().join(", ")
    }

    /// Its short name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The hub id of the pretrained weights that its short name stands for, if it has any.
    pub fn default_weights(&self) -> Option<&'static str> {
        self.weights
    }

    /// The number of channels that its [`body`](Self::body) gives.
    pub fn features(&self) -> usize {
        match self.family {
            Family::ResNet(layout) => layout.features(),
            Family::SmallResNet => SMALL_RESNET_FEATURES,
        }
    }

    /// The whole network with its own classifier and random weights, for images of `channels`.
    #[track_caller]
    pub fn untrained(&self, channels: usize, classes: usize) -> Box<dyn Module> {
        match self.family {
            Family::ResNet(layout) => Box::new(ResNet::new(layout, channels, classes)),
            Family::SmallResNet => Box::new(small_resnet(channels, classes)),
        }
    }

    /// The network up to its last feature map, with random weights.
    pub fn body(&self, channels: usize) -> Box<dyn Module> {
        match self.family {
            Family::ResNet(layout) => Box::new(ResNet::body(layout, channels)),
            Family::SmallResNet => Box::new(small_resnet_body(channels)),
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
