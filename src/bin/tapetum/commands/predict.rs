//! `tapetum predict`.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;
use tapetum::data::{self, Fetcher, FileIndex, Listing};
use tapetum::progress::{Bar, data_listener, note};
use tapetum::{Classifier, CsvWriter, Error, Prediction, Result};

use crate::flags::{DeviceFlags, values};
use crate::output::{self, Format, STANDARD_OUTPUT, one_line, to_json};

const COLUMNS: [&str; 3] = ["path", "label", "confidence"];
const JSON_START: &str = r#"{"classes":"#;

#[derive(Args)]
pub struct Predict {
    /// A run folder, or its model.safetensors
    model: PathBuf,
    /// Image files, and folders or archives of them
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Write the results to this file, not to stdout
    #[arg(long, value_name = "FILE.csv")]
    out: Option<PathBuf>,
    /// Replace that file even if it does not hold earlier predictions
    #[arg(long, requires = "out")]
    overwrite: bool,
    /// Follow the header, ids and order of this sample submission
    #[arg(long, value_name = "SAMPLE.csv", conflicts_with = "json")]
    submission: Option<PathBuf>,
    /// Images in a batch
    #[arg(long, value_name = "N", default_value = "64", value_parser = values::count)]
    batch_size: NonZero<usize>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    device: DeviceFlags,
}

impl Predict {
    pub fn run(self) -> Result<()> {
        self.check_destination()?;
        self.device.start()?;
        let classifier = Classifier::load(&self.model)?;
        let fetcher = Fetcher::default().on_progress(data_listener());
        let unpack = |input: &PathBuf| if input.is_file() { fetcher.fetch(input) } else { Ok(input.clone()) };
        let inputs = self.inputs.iter().map(unpack).collect::<data::Result<Vec<_>>>()?;
        let listing = Listing::inputs(&inputs)?;
        match &self.submission {
            Some(sample) => self.submit(&classifier, sample, &FileIndex::new(listing.images, &inputs[0])),
            None => self.label(&classifier, listing),
        }
    }

    fn submit(&self, classifier: &Classifier, sample: &Path, images: &FileIndex) -> Result<()> {
        let submission = classifier.submission(sample, images, self.batch_size.get())?;
        let mut table = CsvWriter::new(output::open(self.out.as_deref())?);
        submission.write(&mut table).and_then(|()| table.flush()).map_err(Error::io(self.destination()))
    }

    fn label(&self, classifier: &Classifier, listing: Listing) -> Result<()> {
        let total = listing.images.len() + listing.problems.len();
        let mut failures: Vec<String> = listing.problems.iter().map(one_line).collect();
        let outcomes = classifier.predict_files(listing.images, self.batch_size.get())?;
        let failed_write = Error::io(self.destination());
        let mut rows = Rows::start(output::open(self.out.as_deref())?, &self.format, classifier)
            .map_err(&failed_write)?;
        // Rows on the terminal are progress enough, and a bar would tear them.
        let shows_rows = self.out.is_none() && io::stdout().is_terminal();
        let mut bar = (!shows_rows).then(|| Bar::new("predicting", "images", Some(total as u64)));
        for (outcome, done) in outcomes.zip(1..) {
            let (path, answer) = outcome?;
            rows.add(&path.to_string_lossy(), &answer).map_err(&failed_write)?;
            failures.extend(answer.err().as_ref().map(one_line));
            bar.iter_mut().for_each(|bar| bar.reach(done));
        }
        drop(bar);
        rows.finish().map_err(failed_write)?;
        match &failures[..] {
            [] => Ok(()),
            [only] => Err(Error::Other(only.as_str().into())),
            several => {
                several.iter().for_each(note);
                Err(Error::Other(
                    format!("{} of {total} files could not be read; they are named above", several.len())
                        .into(),
                ))
            }
        }
    }

    /// A slip of the hand must not cost a model or a table of labels.
    fn check_destination(&self) -> Result<()> {
        let Some(path) = self.out.as_ref().filter(|path| path.is_file() && !self.overwrite) else {
            return Ok(());
        };
        let mut start = Vec::new();
        File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)).map_err(Error::io(path))?;
        let own_starts = [COLUMNS.join(",") + "\n", JSON_START.into()];
        if start.is_empty() || own_starts.iter().any(|own| start.starts_with(own.as_bytes())) {
            return Ok(());
        }
        let message = "the file exists; give another, or allow replacing it (--overwrite)".into();
        Err(Error::File { path: path.clone(), message })
    }

    fn destination(&self) -> &Path {
        self.out.as_deref().unwrap_or(STANDARD_OUTPUT.as_ref())
    }
}

/// Results that are written as they come, so that their number does not matter.
enum Rows<Output: Write> {
    Csv(Box<CsvWriter<Output>>),
    Json { output: Output, separator: &'static str },
}

#[derive(Serialize)]
#[serde(untagged)]
enum JsonRow<'a> {
    Predicted {
        path: &'a str,
        #[serde(flatten)]
        prediction: &'a Prediction,
    },
    Failed {
        path: &'a str,
        label: (),
        probabilities: (),
        error: String,
    },
}

impl<Output: Write> Rows<Output> {
    fn start(mut output: Output, format: &Format, classifier: &Classifier) -> io::Result<Self> {
        if format.json {
            write!(output, r#"{JSON_START}{},"predictions":["#, to_json(classifier.classes()))?;
            return Ok(Self::Json { output, separator: "" });
        }
        let mut table = CsvWriter::new(output);
        table.row(COLUMNS)?;
        Ok(Self::Csv(table.into()))
    }

    fn add(&mut self, path: &str, answer: &data::Result<Prediction>) -> io::Result<()> {
        match (self, answer) {
            (Self::Csv(table), Ok(found)) => {
                table.row([path, &found.label, &format!("{:.4}", found.confidence)])
            }
            (Self::Csv(table), Err(error)) => table.row([path, "", &format!("error: {}", error.reason())]),
            (Self::Json { output, separator }, answer) => {
                let row = match answer {
                    Ok(prediction) => JsonRow::Predicted { path, prediction },
                    Err(error) => {
                        JsonRow::Failed { path, label: (), probabilities: (), error: error.reason() }
                    }
                };
                write!(output, "{}{}", std::mem::replace(separator, ","), to_json(&row))
            }
        }
    }

    fn finish(self) -> io::Result<()> {
        match self {
            Self::Csv(mut table) => table.flush(),
            Self::Json { mut output, .. } => writeln!(output, "]}}").and_then(|()| output.flush()),
        }
    }
}
