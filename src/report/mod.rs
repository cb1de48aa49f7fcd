//! One page that shows what a model learned, with the same facts as JSON and CSV.
//!
//! Every [recipe](crate::recipes) writes one. For a fit of your own:
//!
//! ```no_run
//! use tapetum::data::Set;
//! use tapetum::report::Report;
//! # let data = tapetum::data::DataBlock::images("pets").load()?;
//! # let learner = tapetum::Learner::pretrained(data.clone(), "resnet34")?;
//!
//! let (classifier, found) = (learner.classifier()?, learner.interpret()?);
//! Report {
//!     scored: vec![(Some(Set::Valid), &found)],
//!     history: Some(&learner.recorder),
//!     train: Some(&data.train),
//!     problems: &data.problems,
//!     ..Report::new(&classifier)
//! }
//! .save("run")?;
//! # Ok::<(), tapetum::Error>(())
//! ```

mod charts;
mod facts;
mod gallery;
mod matrix;
mod page;
mod tables;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use facts::Facts;
use serde_json::Value;

use crate::data::{Loader, Problem, Set};
use crate::interpret::LabelMargins;
use crate::train::Recorder;
use crate::{Classifier, Error, Interpretation, Result};

const PAGE: &str = "report.html";
const JSON: &str = "report.json";

/// All that a report is made from. It shows what it is given, and leaves the other sections out.
#[derive(Clone, Debug)]
pub struct Report<'a> {
    /// The model.
    pub classifier: &'a Classifier,
    /// Its answers for images that it did not train on, at its own temperature. The first set gets the whole
    /// report, and the others a verdict and suspects.
    pub scored: Vec<(Option<Set>, &'a Interpretation)>,
    /// Whether its temperature was fitted on the first set, which flatters the reliability diagram.
    pub is_calibrated_on_scored: bool,
    /// The steps and epochs of its training.
    pub history: Option<&'a Recorder>,
    /// A sentence above the curves, on why their last point is not the verdict.
    pub history_note: Option<String>,
    /// The images that it trained on.
    pub train: Option<&'a Loader>,
    /// Their margins, which show the mislabelled ones.
    pub margins: Option<&'a LabelMargins>,
    /// The findings about the data.
    pub problems: &'a [Problem],
    /// Sentences to stand beside the verdict, on why it may be wrong.
    pub cautions: Vec<String>,
    /// The settings, as a JSON object.
    pub settings: Value,
    /// The shell command that repeats the run.
    pub command: Option<String>,
    /// After this long, the cells of the confusion matrix get no more than their first pictures.
    pub time_allowed: Duration,
}

impl<'a> Report<'a> {
    /// A report on `classifier`, with nothing to show yet and all the time that it needs.
    pub fn new(classifier: &'a Classifier) -> Self {
        Self {
            classifier,
            scored: Vec::new(),
            is_calibrated_on_scored: false,
            history: None,
            history_note: None,
            train: None,
            margins: None,
            problems: &[],
            cautions: Vec::new(),
            settings: Value::Null,
            command: None,
            time_allowed: Duration::MAX,
        }
    }

    /// Writes `report.html`, `report.json`, `classes.csv`, `confusion.csv`, `mistakes.csv` and `suspects.csv`
    /// into `folder`, in place of any there, and returns the page's path.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<PathBuf> {
        let (began, folder) = (Instant::now(), folder.as_ref());
        fs::create_dir_all(folder).map_err(Error::io(folder))?;
        Self::remove(folder)?;
        let facts = Facts::of(self)?;
        let write = |name: &str, text: String| {
            let path = folder.join(name);
            fs::write(&path, text).map_err(Error::io(&path)).map(|()| path.clone())
        };
        write(JSON, serde_json::to_string(&facts).expect("the facts are plain data") + "\n")?;
        tables::save(&facts, self.classifier.description().label_separator, folder)?;
        write(PAGE, page::render(self, &facts, began)?)
    }

    /// Removes as many of a report's files from `folder` as it can.
    pub(crate) fn remove(folder: &Path) -> Result<()> {
        let removals = [PAGE, JSON].iter().chain(&tables::NAMES).map(|name| {
            let path = folder.join(name);
            match fs::remove_file(&path) {
                Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::io(&path)(cause)),
                _ => Ok(()),
            }
        });
        Vec::from_iter(removals).into_iter().collect()
    }

    /// The set that gets the whole report.
    fn main_set(&self) -> Option<&'a Interpretation> {
        self.scored.first().map(|&(_, found)| found)
    }
}
