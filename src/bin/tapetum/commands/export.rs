//! `tapetum export`.

use std::fmt;
use std::path::PathBuf;

use clap::Args;
use serde::Serialize;
use tapetum::data::Classes;
use tapetum::{Classifier, Error, Result};

use crate::output::{self, Format};

#[derive(Args)]
pub struct Export {
    /// A run folder, or its model.safetensors
    model: PathBuf,
    /// The file to write
    #[arg(long, value_name = "FILE.onnx")]
    out: PathBuf,
    /// Replace that file even if it is not an earlier export
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Exported<'a> {
    path: String,
    bytes: u64,
    classes: &'a Classes,
}

impl Export {
    pub fn run(self) -> Result<()> {
        if !self.overwrite {
            output::check_replaceable(&self.out, Classifier::is_onnx_export)?;
        }
        let classifier = Classifier::load(&self.model)?;
        classifier.export_onnx(&self.out)?;
        let bytes = self.out.metadata().map_err(Error::io(&self.out))?.len();
        self.format.print(&Exported {
            path: self.out.display().to_string(),
            bytes,
            classes: classifier.classes(),
        })
    }
}

impl fmt::Display for Exported<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "wrote {} ({:.1} MB, {} classes)", self.path, self.bytes as f64 / 1e6, self.classes.len())
    }
}
