//! The model file: weights and an evaluation graph, which run without the model's source.

mod fold;
mod graph;
mod record;
pub(crate) mod tags;

use std::fmt;
use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use fold::Folded;
use graph::StoredGraph;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tapetum_tensor::graph::Signature;
use tapetum_tensor::{DataType, Device, Precision, Tensor, Trace};

use crate::file::{self, Contents};
use crate::nn::{Mode, Module, Weights};
use crate::{Error, Result};

/// Starts the names of tensors that the graph reads and that are not weights of the model.
const CONSTANTS: &str = "__constants__.";

/// What messages call a model that came from no file.
const UNNAMED: &str = "the model in memory";

pub(crate) fn without_constants(mut tensors: Weights) -> Weights {
    tensors.retain(|name, _| !name.starts_with(CONSTANTS));
    tensors
}

/// A model as data: its weights, its evaluation graph and your metadata, in one safetensors file.
///
/// It runs at any batch size and on any thread, in a program that lacks the model's source.
///
/// ```
/// # use tapetum_nn::models::StoredModel;
/// # use tapetum_nn::nn::{Flatten, Linear, Mode, Module, sequential};
/// # use tapetum_tensor::{DataType, Tensor};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("model.safetensors");
/// let model = sequential![Flatten, Linear::new(784, 2)];
/// let probabilities = |pixels: &Tensor| model.forward(&(pixels / 255.0), Mode::Eval).softmax(1);
/// StoredModel::trace(&model, &[28, 28], DataType::Byte, probabilities)?
///     .with_metadata(&["cat", "dog"])?
///     .save(&path)?;
///
/// let stored = StoredModel::load(&path)?;
/// assert_eq!(stored.metadata::<Vec<String>>()?, ["cat", "dog"]);
/// assert_eq!(stored.run(&Tensor::from_bytes(&[7; 3 * 784], &[3, 28, 28]))?.shape(), [3, 2]);
/// # Ok::<(), tapetum_nn::Error>(())
/// ```
#[derive(Clone)]
pub struct StoredModel {
    graph: StoredGraph,
    /// The weights and the constants.
    tensors: Weights,
    metadata: Option<Box<RawValue>>,
    path: PathBuf,
    /// What [`run`](Self::run) runs, in mixed precision and in `f32`, from its first call.
    folded: Arc<[OnceLock<Folded>; 2]>,
}

impl StoredModel {
    /// Stores `model` in evaluation mode, for float items of `item_shape` (without the batch axis).
    pub fn new(model: &dyn Module, item_shape: &[usize]) -> Result<Self> {
        Self::trace(model, item_shape, DataType::Float, |batch| model.forward(batch, Mode::Eval))
    }

    /// Stores `function`, which takes a batch through `model` and may do more before and after.
    ///
    /// # Errors
    /// If the function is in training mode, draws random numbers, or does something at one batch
    /// size that cannot be worked out from another.
    pub fn trace(
        model: &dyn Module,
        item_shape: &[usize],
        data_type: DataType,
        function: impl Fn(&Tensor) -> Tensor,
    ) -> Result<Self> {
        let mut tensors = model.weights();
        Tensor::evaluate(tensors.values())?;
        let recorded =
            record::record(&Signature { shape: item_shape.into(), data_type }, &tensors, &function);
        let statistics = model.statistics();
        if statistics.iter().any(|(name, statistic)| statistic.get().id() != tensors[name].id()) {
            statistics.iter().for_each(|(name, statistic)| statistic.set(&tensors[name]));
            return Err(Error::Trace("it changes running statistics; call it with `Mode::Eval`".into()));
        }
        let (graph, constants) = recorded?;
        tensors.extend(constants);
        let stored = Self { graph, tensors, metadata: None, path: UNNAMED.into(), folded: Arc::default() };
        stored.check().map_err(|cause| Error::Trace(format!("it fails on a batch of one ({cause})")))?;
        Ok(stored)
    }

    /// Adds what a user of the model must know, such as class names. It is stored as JSON.
    pub fn with_metadata(self, metadata: &impl Serialize) -> Result<Self> {
        Ok(Self { metadata: Some(file::to_json(metadata)?), ..self })
    }

    /// Writes the file. After a crash, `path` holds the whole of the old one or the whole of the new.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.contents()?.write(path.as_ref())
    }

    /// The bytes of the file. Equal models give equal bytes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.contents()?.to_bytes()
    }

    /// Reads and checks a file. One that is damaged, foreign or too new is an error.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_contents(path.as_ref(), Contents::read(path.as_ref())?)
    }

    /// Reads and checks the bytes of a file, as `include_bytes!` gives them.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_contents(UNNAMED.as_ref(), Contents::from_reader(UNNAMED.as_ref(), Cursor::new(bytes))?)
    }

    /// Records the stored function of `batch` for the current device. The first call computes what is the same
    /// for every batch, and keeps it.
    pub fn run(&self, batch: &Tensor) -> Result<Tensor> {
        self.check_batch(batch)?;
        let kept = &self.folded[usize::from(Device::current().precision() == Precision::F32)];
        let Folded { graph, tensors } = match kept.get() {
            Some(folded) => folded,
            None => {
                let folded = Folded::new(&self.graph, &self.tensors)?;
                kept.get_or_init(|| folded)
            }
        };
        Ok(graph.trace(batch, tensors).map_err(Error::Setting)?.replay()?.swap_remove(0))
    }

    /// The graph for `batch`, which may be a [placeholder](Tensor::placeholder), to export or to
    /// [look inside](Trace::replay_with). Its nodes are those of [`modules`](Self::modules).
    pub fn graph_for(&self, batch: &Tensor) -> Result<Trace> {
        self.check_batch(batch)?;
        self.graph.trace(batch, &self.tensors).map_err(Error::Setting)
    }

    /// For each node of the graph, the path of the module whose weights it reads, or else of the
    /// last such module before it. The path is empty before the first.
    pub fn modules(&self) -> impl ExactSizeIterator<Item = &str> {
        self.graph.nodes.iter().map(|node| node.module.as_str())
    }

    /// What [`with_metadata`](Self::with_metadata) was given.
    pub fn metadata<T: DeserializeOwned>(&self) -> Result<T> {
        file::parse_metadata(&self.path, self.metadata.as_deref())
    }

    /// The weights under their names, for [`Module::load_weights`].
    pub fn weights(&self) -> Weights {
        without_constants(self.tensors.clone())
    }

    /// The shape of the input, without its batch axis.
    pub fn item_shape(&self) -> &[usize] {
        &self.graph.item.shape
    }

    /// The type of the input's elements.
    pub fn data_type(&self) -> DataType {
        self.graph.item.data_type
    }

    fn check_batch(&self, batch: &Tensor) -> Result<()> {
        let (shape, data_type) = (self.item_shape(), self.data_type());
        if batch.shape().get(1..) != Some(shape) || batch.data_type() != data_type {
            let message =
                format!("the model takes batches of {shape:?} items of type {data_type:?}, not {batch:?}");
            return Err(Error::Setting(message));
        }
        Ok(())
    }

    fn contents(&self) -> Result<Contents> {
        let graph = Some(file::to_json(&self.graph)?);
        Ok(Contents { tensors: self.tensors.clone(), graph, metadata: self.metadata.clone() })
    }

    fn from_contents(path: &Path, Contents { tensors, graph, metadata }: Contents) -> Result<Self> {
        let bare = "it holds weights but no graph, so it is not a Tapetum model; give a trained model's file";
        let graph = graph.ok_or_else(|| Error::file(path, bare))?;
        // The checksum held, so what cannot be parsed was written that way.
        let graph = serde_json::from_str(graph.get()).map_err(|cause| {
            Error::file(path, format!("its graph is not understood ({cause}); upgrade Tapetum"))
        })?;
        let stored = Self { graph, tensors, metadata, path: path.into(), folded: Arc::default() };
        stored.check().map_err(|cause| Error::damaged(path, cause))?;
        Ok(stored)
    }

    fn check(&self) -> Result<Trace, String> {
        self.graph.trace(&StoredGraph::placeholder(&self.graph.item, 1), &self.tensors)
    }
}

impl fmt::Debug for StoredModel {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = formatter.debug_struct("StoredModel");
        fields.field("item", &self.graph.item).field("nodes", &self.graph.nodes.len()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::small_resnet;

    /// The checksum keeps damage from getting this far, but another program may write any graph.
    #[test]
    fn a_graph_with_any_number_changed_is_refused_or_keeps_the_shape_rules() {
        let contents = StoredModel::new(&small_resnet(1, 2), &[1, 8, 8]).unwrap().contents().unwrap();
        let json = contents.graph.as_ref().unwrap().get();
        let digits: Vec<_> =
            json.match_indices(|letter: char| letter.is_ascii_digit()).map(|(at, _)| at).collect();
        let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..1000 {
            let at = digits[random.usize(..digits.len())];
            let number = [0, 1, 2, 7, 1 << 20, 1 << 40, u64::MAX][random.usize(..7)];
            let graph = RawValue::from_string(format!("{}{number}{}", &json[..at], &json[at + 1..]));
            let altered = Contents { graph: graph.ok(), ..contents.clone() };
            let trace = StoredModel::from_contents(UNNAMED.as_ref(), altered)
                .and_then(|model| model.graph_for(&StoredGraph::placeholder(&model.graph.item, 3)));
            match trace {
                Ok(trace) => assert!(trace.graph.validate().is_ok() && trace.replay().is_ok()),
                Err(_) => refused += 1,
            }
        }
        assert!((1..1000).contains(&refused));
    }
}
