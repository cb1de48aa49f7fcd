//! The features that a model's last layer classifies, found in its stored graph.

use super::Classifier;
use crate::graph::Operation;
use crate::{DataType, Error, Result, Tensor};

impl Classifier {
    /// The number of values in an [embedding](super::Prediction::embedding).
    ///
    /// # Errors
    /// If the model has no linear layer or convolution to take embeddings from.
    pub fn embedding_length(&self) -> Result<usize> {
        // Two images, since one would also pass for a layer that mixes the batch into a single row.
        let batch = Tensor::placeholder(&self.description.preprocess.batch_shape(2), DataType::Byte);
        Ok(self.logits_and_embeddings(&batch)?[1].size(1))
    }

    pub(super) fn logits_and_embeddings(&self, batch: &Tensor) -> Result<[Tensor; 2]> {
        let trace = self.model.graph_for(batch)?;
        let (mut follows_batch, mut features) = (Vec::<bool>::new(), None);
        let mut values = Vec::new();
        let mut outputs = trace.replay_with(|position, value| {
            let node = &trace.graph.nodes[position];
            follows_batch
                .push(value.id() == batch.id() || node.inputs.iter().any(|&input| follows_batch[input]));
            if let (Operation::MatrixProduct | Operation::Convolution { .. }, &[input, weight]) =
                (&node.operation, &node.inputs[..])
                && follows_batch[input]
                && !follows_batch[weight]
            {
                features = Some(input);
            }
            values.push(value.clone());
            value
        })?;
        let features =
            features.map(|position| &values[position]).filter(|found| found.size(0) == batch.size(0));
        let embeddings = match features {
            Some(images) if images.rank() == 4 => images.mean_axes(&[2, 3]),
            Some(rows) => rows.flatten(1),
            None => {
                let message =
                    "the model does not end in a layer to take embeddings from; give it a linear head";
                return Err(Error::Setting(message.into()));
            }
        };
        Ok([outputs.swap_remove(0), embeddings])
    }
}
