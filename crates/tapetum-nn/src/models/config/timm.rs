//! timm's `config.json`: an architecture's name, and the arguments that were changed.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::settings::Settings;
use super::{Config, Inputs, LONGEST_PATCH, MOST_BLOCKS, MOST_CLASSES, MOST_FEATURES, not_implemented};
use crate::models::architecture::Family;
use crate::models::{Architecture, ConvNeXtLayout, Regularization, VitLayout};
use crate::{Error, Result};

/// Arguments that the rest of the file repeats, or that decide only random weights and which sizes timm takes.
const HARMLESS: &[&str] =
    &["num_classes", "in_chans", "zero_init_last", "head_init_scale", "weight_init", "dynamic_img_size"];

#[derive(Deserialize)]
struct File {
    num_classes: usize,
    global_pool: Option<Value>,
    model_args: Option<Map<String, Value>>,
    pretrained_cfg: Inputs,
}

pub(super) fn read(name: &str, json: Map<String, Value>, path: &Path, origin: &str) -> Result<Config> {
    let mut architecture =
        Architecture::exactly(name).ok_or_else(|| not_implemented(origin, &format!("a {name:?}")))?;
    let file = File::deserialize(json).map_err(|cause| Error::damaged(path, cause))?;
    let inputs = file.pretrained_cfg.checked(path)?;
    let [channels, height, width] = inputs.input_size;

    let mut settings =
        Settings { values: file.model_args.unwrap_or_default(), origin, network: architecture.name() };
    settings.check("num_classes", file.num_classes, file.num_classes < MOST_CLASSES)?;
    let pool = Value::from(if matches!(architecture.family, Family::Vit(_)) { "token" } else { "avg" });
    if let Some(given) = file.global_pool {
        settings.check("global_pool", given.clone(), given == pool)?;
    }
    settings.fixed("global_pool", pool)?;
    architecture.family = match architecture.family {
        Family::ConvNeXt(layout) => Family::ConvNeXt(convnext(layout, &mut settings)?),
        Family::Vit(layout) => Family::Vit(vit(layout, [height, width], &mut settings)?),
        family => family,
    };
    let rates = Regularization {
        dropout: settings.chance("drop_rate")?,
        stochastic_depth: settings.chance("drop_path_rate")?,
    };
    settings.finish(HARMLESS)?;
    Ok(Config {
        architecture: architecture.regularize(rates),
        channels,
        classes: file.num_classes,
        inputs: Some(inputs),
    })
}

fn convnext(named: ConvNeXtLayout, settings: &mut Settings) -> Result<ConvNeXtLayout> {
    let up_to =
        |most: usize| move |counts: &[usize; 4]| counts.iter().all(|count| (1..=most).contains(count));
    Ok(ConvNeXtLayout {
        depths: settings.take("depths", named.depths, up_to(MOST_BLOCKS))?,
        widths: settings.take("dims", named.widths, up_to(MOST_FEATURES))?,
        convolution_weights: settings.take("conv_mlp", named.convolution_weights, |_| true)?,
    })
}

fn vit(named: VitLayout, size: [usize; 2], settings: &mut Settings) -> Result<VitLayout> {
    let patch = settings.count("patch_size", named.patch, LONGEST_PATCH)?;
    let width = settings.count("embed_dim", named.width, MOST_FEATURES)?;
    Ok(VitLayout {
        patch,
        grid: settings.grid("img_size", size, patch)?,
        width,
        depth: settings.count("depth", named.depth, MOST_BLOCKS)?,
        heads: settings.heads("num_heads", named.heads, width)?,
        hidden: settings.hidden_by_ratio(width)?,
        attention_bias: settings.take("qkv_bias", true, |_| true)?,
        // timm takes 0 to mean that there are no scales.
        layer_scale: settings.take("init_values", named.layer_scale, |_| true)?.filter(|&scale| scale != 0.0),
        embedding_dropout: settings.chance("pos_drop_rate")?,
        attention_dropout: settings.chance("attn_drop_rate")?,
        ..named
    })
}
