//! The page's charts, as SVG.

use serde::Serialize;

use super::facts::Facts;
use crate::interpret::Reliability;
use crate::plot::{Chart, Figure};
use crate::train::Recorder;

/// A bin with fewer answers is noise, unless they are a twentieth of all.
const FEWEST_ANSWERS: usize = 5;

#[derive(Serialize)]
pub(super) struct Titled {
    title: String,
    svg: String,
}

/// The loss, each metric, and the learning rate.
pub(super) fn curves(history: &Recorder) -> Vec<Titled> {
    let titled = |title: &str, figure: Figure| Titled { title: title.replace('_', " "), svg: figure.svg() };
    let scores = history.epochs.last().into_iter().flat_map(|epoch| &epoch.scores);
    let metrics =
        scores.map(|(name, _)| name).filter(|name| !name.starts_with("train_") && *name != "valid_loss");
    let mut curves = vec![titled("loss", history.plot_loss())];
    curves.extend(metrics.map(|name| titled(name, history.plot_metric(name))));
    curves.push(titled("learning rate", history.plot_rate()));
    curves
}

pub(super) fn reliability(facts: &Facts) -> Option<String> {
    let calibration = facts.calibration.as_ref()?;
    let points = |reliability: &Reliability| {
        let fewest = FEWEST_ANSWERS.min(reliability.bins.iter().map(|bin| bin.answers).sum::<usize>() / 20);
        let bins = reliability.bins.iter().filter(|bin| bin.answers >= fewest);
        Vec::from_iter(bins.map(|bin| (bin.confidence, bin.accuracy)))
    };
    let chart = Chart::new("confidence", "share that is right");
    let chart = if facts.temperature == 1.0 {
        chart.line("the model", points(&calibration.after))
    } else {
        let after = if calibration.is_fitted_on_these { "after, fitted on these images" } else { "after" };
        chart.line(after, points(&calibration.after)).line("before", points(&calibration.before))
    };
    Some(chart.guide("ideal", [(0.0, 0.0), (1.0, 1.0)]).figure().svg())
}
