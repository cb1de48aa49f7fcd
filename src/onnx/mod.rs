//! A classifier as an ONNX file.
//!
//! `source` reads the stored graph and finds its constants, `patterns` finds its layers, and `lower` writes the rest
//! operation by operation, after the `preprocess` steps.

mod builder;
mod layers;
mod lower;
mod messages;
mod patterns;
mod preprocess;
mod source;
mod windows;

use std::path::Path;

use builder::Builder;
use messages::Dimension::{Fixed, Free};
use messages::Element;

use crate::error::require;
use crate::{Classifier, CpuOptions, Device, Precision, Result, no_grad};

/// Protocol Buffers readers refuse a longer message.
const MOST_BYTES: usize = i32::MAX as usize;

impl Classifier {
    /// Writes the model as [ONNX](Self::to_onnx). After a crash, `path` holds the whole of the old file or the whole
    /// of the new.
    pub fn export_onnx(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(tapetum_nn::write_whole(path.as_ref(), &self.to_onnx()?)?)
    }

    /// The bytes of an ONNX file, of operator set 18, that resizes, normalises and classifies.
    ///
    /// Its input `image` is `[batch, height, width, 3]` RGB bytes of any size. Its output `probabilities` is
    /// `[batch, classes]`, at the model's temperature. The metadata key `classes` has their names as a JSON list.
    ///
    /// # Errors
    /// If the model has an operation that ONNX lacks, which the message names, or is over 2 GB.
    pub fn to_onnx(&self) -> Result<Vec<u8>> {
        // Folded weights must not be rounded, whatever the caller's precision.
        let exact =
            Device::cpu(CpuOptions { threads: Some(1), precision: Precision::F32, ..CpuOptions::default() })?;
        let graph = exact.scope(|| no_grad(|| self.onnx_graph()))?;
        let metadata = [
            ("classes", serde_json::json!(self.classes()).to_string()),
            ("multi_label", self.description().is_multi_label.to_string()),
        ];
        let bytes = messages::model(graph, &metadata).into_bytes();
        require(bytes.len() <= MOST_BYTES, || {
            "the model cannot be exported: an ONNX file holds 2 GB at most; use a smaller architecture".into()
        })?;
        Ok(bytes)
    }

    /// Whether a file that starts with these bytes was [exported](Self::export_onnx) by Tapetum.
    pub fn is_onnx_export(start: &[u8]) -> bool {
        start.starts_with(messages::header().as_ref())
    }

    fn onnx_graph(&self) -> Result<messages::Graph> {
        let (onnx, description, batch) = (Builder::default(), self.description(), Free("batch"));
        let image = onnx.input("image", Element::Byte, &[batch, Free("height"), Free("width"), Fixed(3)]);
        onnx.enter("preprocess");
        let prepared = preprocess::prepare(&onnx, &image, &description.preprocess);
        let [_, height, width, channels] = description.preprocess.batch_shape(1).map(Fixed);
        onnx.declare(&prepared, &[batch, height, width, channels]);

        let logits = lower::lower(&onnx, self.model(), &prepared)?;
        onnx.enter("temperature");
        let logits = onnx.with_number("Div", &logits, description.temperature);
        let operator = if description.is_multi_label { "Sigmoid" } else { "Softmax" };
        Ok(onnx.finish(operator, &logits, "probabilities", &[batch, Fixed(self.classes().len())]))
    }
}
