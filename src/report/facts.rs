//! What a report says, apart from its pictures. It serialises as `report.json`.

use serde::Serialize;
use serde_json::Value;

use super::Report;
use crate::data::{Loader, Problem, ProblemKind, Set};
use crate::error::require;
use crate::interpret::{ClassScores, Confusion, Mistake, Reliability, Suspect, Verdict};
use crate::train::EpochRecord;
use crate::{Device, Interpretation, Result};

#[derive(Serialize)]
pub(super) struct Facts<'a> {
    pub verdicts: Vec<OfSet<Verdict>>,
    pub cautions: Vec<String>,
    pub temperature: f32,
    pub calibration: Option<Calibration>,
    pub classes: Vec<ClassScores>,
    pub confusion: Vec<Cell<'a>>,
    pub mistakes: Vec<Mistake>,
    pub suspects: Vec<Located<'a>>,
    pub problems: &'a [Problem],
    pub epochs: &'a [EpochRecord],
    pub settings: &'a Value,
    pub command: Option<&'a str>,
    pub versions: Versions,
}

#[derive(Serialize)]
pub(super) struct OfSet<Fact> {
    pub set: Option<Set>,
    #[serde(flatten)]
    pub fact: Fact,
}

#[derive(Serialize)]
pub(super) struct Calibration {
    pub before: Reliability,
    pub after: Reliability,
    pub is_fitted_on_these: bool,
}

#[derive(Serialize)]
pub(super) struct Cell<'a> {
    pub actual: &'a str,
    pub predicted: &'a str,
    pub count: usize,
    #[serde(skip)]
    pub confusion: Confusion,
}

#[derive(Serialize)]
pub(super) struct Located<'a> {
    pub set: Option<Set>,
    #[serde(flatten)]
    pub suspect: Suspect,
    #[serde(skip)]
    pub loader: &'a Loader,
}

#[derive(Serialize)]
pub(super) struct Versions {
    tapetum: &'static str,
    device: String,
    system: String,
}

impl<'a> Facts<'a> {
    pub fn of(report: &'a Report) -> Result<Self> {
        let (description, main) = (report.classifier.description(), report.main_set());
        require(
            report.scored.iter().all(|(_, found)| *found.loader().classes() == description.classes),
            || "the scored classes are not the model's; score the images with this model".into(),
        )?;
        let cell = |confusion: Confusion| Cell {
            actual: &description.classes[confusion.actual],
            predicted: &description.classes[confusion.predicted],
            count: confusion.items.len(),
            confusion,
        };
        let calibration = |found: &Interpretation| Calibration {
            before: found.predictions().at_temperature(1.0 / description.temperature).reliability(),
            after: found.predictions().reliability(),
            is_fitted_on_these: report.is_calibrated_on_scored,
        };
        let verdicts =
            Vec::from_iter(report.scored.iter().map(|&(set, found)| OfSet { set, fact: found.verdict() }));
        Ok(Self {
            cautions: cautions(report, verdicts.first().map(|verdict| &verdict.fact)),
            verdicts,
            temperature: description.temperature,
            calibration: main.map(calibration),
            classes: main.map(Interpretation::class_scores).unwrap_or_default(),
            confusion: main.into_iter().flat_map(Interpretation::confusions).map(cell).collect(),
            mistakes: main.map(Interpretation::mistakes).unwrap_or_default(),
            suspects: suspects(report),
            problems: report.problems,
            epochs: report.history.map_or(&[], |history| &history.epochs),
            settings: &report.settings,
            command: report.command.as_deref(),
            versions: Versions {
                tapetum: env!("CARGO_PKG_VERSION"),
                device: Device::current().to_string(),
                system: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
            },
        })
    }
}

/// Those of all sets, the most suspect first. Margins from training are on another scale than the final model's,
/// so the sets are merged by each suspect's rank as a share of its set.
fn suspects<'a>(report: &Report<'a>) -> Vec<Located<'a>> {
    let trained = report.train.zip(report.margins);
    let trained = trained.map(|(train, margins)| (Some(Set::Train), train, margins.suspects(train)));
    let scored = report.scored.iter().map(|&(set, found)| (set, found.loader(), found.suspects()));
    let mut all = Vec::new();
    for (set, loader, suspects) in trained.into_iter().chain(scored) {
        let shares = (0..).map(|rank| (f64::from(rank) + 0.5) / loader.len() as f64);
        all.extend(shares.zip(suspects.into_iter().map(|suspect| Located { set, suspect, loader })));
    }
    all.sort_by(|first, second| first.0.total_cmp(&second.0));
    all.into_iter().map(|(_, located)| located).collect()
}

fn cautions(report: &Report, verdict: Option<&Verdict>) -> Vec<String> {
    let mut cautions = report.cautions.clone();
    let Some(verdict) = verdict else { return cautions };
    if verdict.interval[0] <= verdict.baseline {
        cautions
            .push("The accuracy is not clearly above that of always giving the most frequent label.".into());
    }
    let is_leak = |kind| matches!(kind, ProblemKind::CopyAcrossSplit | ProblemKind::BurstAcrossSplit);
    let leaks = report.problems.iter().filter(|problem| is_leak(problem.kind)).count();
    if leaks > 0 {
        cautions.push(format!(
            "Held-out images with a copy or a near twin among the training images can make the accuracy look better \
             than it is. The findings list {leaks}."
        ));
    }
    cautions
}
