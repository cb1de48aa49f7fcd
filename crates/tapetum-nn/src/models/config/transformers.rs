//! The `config.json` and `preprocessor_config.json` of transformers.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::settings::Settings;
use super::{
    Config, Inputs, LONGEST_PATCH, MOST_BLOCKS, MOST_CHANNELS, MOST_CLASSES, MOST_FEATURES, not_implemented,
    read_object,
};
use crate::models::architecture::Family;
use crate::models::{Architecture, Regularization, VitDialect, VitLayout};
use crate::{Error, Result};

/// Weights that only pre-training uses, and that no classifier reads.
pub(in crate::models) const UNUSED_WEIGHTS: &[&str] =
    &["embeddings.mask_token", "pooler.dense.weight", "pooler.dense.bias"];

/// Notes on the file's origin, and settings of parts that a classifier does not run.
const HARMLESS: &[&str] = &[
    "_name_or_path",
    "apply_layernorm",
    "dtype",
    "encoder_stride",
    "finetuning_task",
    "initializer_range",
    "label2id",
    "model_type",
    "out_features",
    "out_indices",
    "pooler_act",
    "pooler_output_size",
    "problem_type",
    "reshape_hidden_states",
    "stage_names",
    "torch_dtype",
    "transformers_version",
    "use_cache",
    "use_mask_token",
];

const CLASSIFIER: &str = "ViTForImageClassification";

pub(super) fn read(kind: &str, json: Map<String, Value>, origin: &str) -> Result<Config> {
    let mut settings = Settings { values: json, origin, network: kind };
    let (name, default, models): (_, _, &[&str]) = match kind {
        "vit" => ("vit", VitLayout::TRANSFORMERS, &["ViTModel", CLASSIFIER]),
        "dinov2" => (
            "dinov2",
            VitLayout { dialect: VitDialect::Dinov2, ..VitLayout::BASE.dinov2() },
            &["Dinov2Model"],
        ),
        _ => return Err(not_implemented(origin, &format!("a {kind:?} in the layout of transformers"))),
    };
    let known = |[model]: &[String; 1]| models.contains(&model.as_str());
    let [model] = settings.take("architectures", [models[0].to_owned()], known)?;
    // transformers leaves out the labels when there are two with no names.
    let labels = settings.take("id2label", None, |labels: &Option<Map<_, _>>| {
        labels.as_ref().is_none_or(|labels| labels.len() < MOST_CLASSES)
    })?;
    let classes = if model == CLASSIFIER { labels.map_or(2, |labels| labels.len()) } else { 0 };
    let channels = settings.count("num_channels", 3, MOST_CHANNELS)?;
    let layout = layout(default, &mut settings)?;
    let is_dinov2 = layout.dialect == VitDialect::Dinov2;
    let stochastic_depth = if is_dinov2 { settings.chance("drop_path_rate")? } else { 0.0 };
    settings.finish(HARMLESS)?;

    let family = Family::Vit(layout);
    let short = Architecture::ALL.iter().find(|short| short.family == family).copied();
    let architecture = short.unwrap_or(Architecture::new(name, family));
    let architecture = architecture.regularize(Regularization { dropout: 0.0, stochastic_depth });
    Ok(Config { architecture, channels, classes, inputs: None })
}

fn layout(default: VitLayout, settings: &mut Settings) -> Result<VitLayout> {
    settings.fixed("hidden_act", "gelu".to_owned())?;
    let patch = settings.count("patch_size", default.patch, LONGEST_PATCH)?;
    let width = settings.count("hidden_size", default.width, MOST_FEATURES)?;
    let grid = settings.grid("image_size", [224; 2], patch)?;
    // transformers takes the position embeddings for a square when it resamples them.
    settings.check("image_size", grid.map(|patches| patches * patch), grid[0] == grid[1])?;
    let dropout = settings.chance("hidden_dropout_prob")?;
    let shared = VitLayout {
        patch,
        grid,
        width,
        depth: settings.count("num_hidden_layers", default.depth, MOST_BLOCKS)?,
        heads: settings.heads("num_attention_heads", default.heads, width)?,
        attention_bias: settings.take("qkv_bias", true, |_| true)?,
        epsilon: settings.take("layer_norm_eps", default.epsilon, |&epsilon| epsilon > 0.0)?,
        embedding_dropout: dropout,
        attention_dropout: settings.chance("attention_probs_dropout_prob")?,
        ..default
    };
    if default.dialect == VitDialect::Transformers {
        let hidden = settings.count("intermediate_size", default.hidden, 4 * MOST_FEATURES)?;
        return Ok(VitLayout { hidden, branch_dropout: dropout, ..shared });
    }
    settings.fixed("use_swiglu_ffn", false)?;
    let layer_scale = Some(settings.take("layerscale_value", 1.0, |_| true)?);
    Ok(VitLayout { hidden: settings.hidden_by_ratio(width)?, layer_scale, ..shared })
}

#[derive(Deserialize)]
struct Preprocessor {
    do_rescale: Option<bool>,
    rescale_factor: Option<f64>,
    do_normalize: Option<bool>,
    image_mean: Vec<f32>,
    image_std: Vec<f32>,
    size: Size,
    do_center_crop: Option<bool>,
    crop_size: Option<Size>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Size {
    Square(usize),
    Sides { height: usize, width: usize },
    Shortest { shortest_edge: usize },
}

/// Reads how images of `channels` were sized and normalised for the weights.
pub(in crate::models) fn read_preprocessor(path: &Path, channels: usize) -> Result<Inputs> {
    let file = Preprocessor::deserialize(read_object(path)?).map_err(|cause| Error::damaged(path, cause))?;
    let is_on = |switch: Option<bool>| switch != Some(false);
    let [height, width] = match file.crop_size.filter(|_| is_on(file.do_center_crop)).unwrap_or(file.size) {
        Size::Square(side) | Size::Shortest { shortest_edge: side } => [side; 2],
        Size::Sides { height, width } => [height, width],
    };
    let [mean, std] = if is_on(file.do_normalize) {
        [file.image_mean, file.image_std]
    } else {
        [vec![0.0; channels], vec![1.0; channels]]
    };
    // Ours are for values from 0 to 1, whatever the bytes were scaled to.
    let white =
        if is_on(file.do_rescale) { file.rescale_factor.map_or(1.0, |factor| 255.0 * factor) } else { 255.0 };
    let [mean, std] =
        [mean, std].map(|values| values.into_iter().map(|value| value / white as f32).collect());
    Inputs { input_size: [channels, height, width], mean, std, license: None }.checked(path)
}
