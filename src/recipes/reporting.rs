//! Writing a finished job's report, which must never cost its results.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::json;

use super::setup::Sets;
use super::train::Outcome;
use super::{EvaluationSummary, Method, RunFolder, TrainingSummary};
use crate::data::Set;
use crate::report::Report;
use crate::train::Recorder;
use crate::{Classifier, Interpretation};

/// The share of a job's time after which its report takes no more pictures. With what is left to do then, the
/// report stays under a tenth.
const TIME_SHARE: f64 = 0.04;

/// Drafts `report` in `run`, whole or not at all, for a job that took `seconds`. Gives the page, or else what went wrong.
fn save(report: Report, run: &RunFolder, seconds: f64) -> Result<PathBuf, String> {
    let time_allowed = Duration::from_secs_f64(TIME_SHARE * seconds);
    let report = Report { command: run.command.clone(), time_allowed, ..report };
    // Whatever fails from here on, no figure of an earlier model stays beside this one.
    Report::remove(run.path()).map_err(|cause| cause.to_string())?;
    // The results are still drafts too, and a bug in a picture must not take them with it.
    let cause = match catch_unwind(AssertUnwindSafe(|| report.save(run.drafts()))) {
        Ok(Ok(page)) => return Ok(run.path().join(page.file_name().unwrap_or_default())),
        Ok(Err(cause)) => cause.to_string(),
        Err(_) => "a bug stopped it; please send us the message above".into(),
    };
    Err(Report::remove(&run.drafts()).err().map_or(cause, |cause| cause.to_string()))
}

pub(super) fn save_evaluation(
    model: &Path,
    classifier: &Classifier,
    found: &Interpretation,
    summary: &EvaluationSummary,
    out: &RunFolder,
) -> Result<PathBuf, String> {
    let unknown = "The model came without its run's list of training images. Any that are among these make the \
                   accuracy look better than it is.";
    let report = Report {
        scored: vec![(summary.set, found)],
        problems: &summary.problems,
        cautions: Vec::from_iter(summary.trained_on.is_none().then(|| unknown.into())),
        settings: json!({
            "model": model.to_string_lossy(),
            "resize": classifier.description().preprocess.resize,
            "training_images_left_out": summary.trained_on,
        }),
        ..Report::new(classifier)
    };
    let page = save(report, out, summary.seconds)?;
    out.finish().map(|()| page).map_err(|cause| cause.to_string())
}

/// What a finished training run has to show.
pub(super) struct Trained<'a> {
    pub classifier: &'a Classifier,
    pub sets: &'a Sets,
    pub outcome: &'a Outcome,
    pub history: &'a Recorder,
    pub valid: Option<&'a Interpretation>,
    pub test: Option<&'a Interpretation>,
}

impl Trained<'_> {
    /// Saves the report, and gives a line about it for the user.
    pub fn save_report(&self, summary: &TrainingSummary, run: &RunFolder) -> Result<String, String> {
        let (began, recipe, fitted) = (Instant::now(), &summary.recipe, &self.sets.fitted);
        let mut settings = json!(recipe);
        let decided = json!({
            "epochs_in_all": summary.epochs,
            "rate": summary.rate,
            "batch_size": fitted.train.batch_size(),
            "balanced": fitted.train.is_balanced(),
            "architecture": recipe.architecture(),
            "method": summary.method,
            "head_only": summary.head_only,
            "time": recipe.time.map(|time| crate::clock::clock(time.as_secs_f64())),
            "from_scratch": summary.method == Method::FromScratch,
            "size": fitted.preprocess().size.to_string(),
            "resize": fitted.preprocess().resize,
            "allow_seen_images": summary.seen_in_pretraining,
        });
        for (name, value) in decided.as_object().into_iter().flatten() {
            settings[name] = value.clone();
        }
        if summary.epochs == 0 {
            ["rate", "augment"].into_iter().for_each(|unused| settings[unused] = json!(null));
        }
        let scored = [(Set::Valid, self.valid), (Set::Test, self.test)];
        let seen = "The pretrained weights had already learned these images, so the accuracy says nothing about new ones.";
        let history_note = if summary.head_only {
            Some(
                "This fine-tuning did not beat a head on the frozen backbone, which is the model that was saved.",
            )
        } else if self.sets.chooses {
            Some("Validation here is the share of the training images that the model was chosen on.")
        } else {
            (self.history.last("accuracy") != summary.valid.accuracy).then_some(
                "The saved model was adjusted after its last epoch, so the verdict is not the last point.",
            )
        };
        let train = if summary.head_only {
            self.outcome.train.plain().shuffled()
        } else {
            self.outcome.train.clone()
        };
        let report = Report {
            scored: scored.into_iter().filter_map(|(set, found)| Some((Some(set), found?))).collect(),
            is_calibrated_on_scored: self.valid.is_some(),
            history: Some(self.history),
            history_note: history_note.map(String::from),
            train: Some(&train),
            margins: self.outcome.margins.as_ref(),
            problems: &fitted.problems,
            cautions: Vec::from_iter(summary.seen_in_pretraining.then(|| seen.into())),
            settings,
            ..Report::new(self.classifier)
        };
        let page = save(report, run, summary.seconds)?;
        Ok(format!("wrote {} in {:.2} s", page.display(), began.elapsed().as_secs_f64()))
    }
}
