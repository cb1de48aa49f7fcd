//! The page. Every list on it is cut to a length, and every name too, so that it stays under 10 MB.

use std::time::Instant;

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, context};
use serde::Serialize;
use serde_json::Value;

use super::facts::Facts;
use super::gallery::Gallery;
use super::{Report, charts, matrix};
use crate::data::{Loader, Problem};
use crate::{Error, Result, plot};

const MOST_LETTERS: usize = 80;
const MOST_CLASSES: usize = 500;
const PAIRS: usize = 10;
const FINDINGS_OF_A_KIND: usize = 20;
const LETTERS_OF_A_FINDING: usize = 400;

#[derive(Serialize)]
struct Findings {
    kind: String,
    count: usize,
    examples: Vec<String>,
}

pub(super) fn render(report: &Report, facts: &Facts, began: Instant) -> Result<String> {
    let description = report.classifier.description();
    let mut classes = Vec::from_iter(&facts.classes);
    classes.sort_by(|first, second| first.f1.unwrap_or(f64::MAX).total_cmp(&second.f1.unwrap_or(f64::MAX)));
    classes.truncate(MOST_CLASSES);
    let pairs = matrix::most_confused(&facts.confusion).into_iter().take(PAIRS);
    let pairs = Vec::from_iter(pairs.map(|number| (number, &facts.confusion[number])));
    let mut settings = Vec::new();
    flatten("", facts.settings, &mut settings);

    let page = context! {
        style => include_str!("page.css"),
        script => include_str!("page.js"),
        is_training => report.history.is_some(),
        is_multi_label => description.is_multi_label,
        pretrained_from => description.pretrained_from.clone(),
        size => description.preprocess.size.to_string().replace('x', "×"),
        class_count => description.classes.len(),
        train_items => report.train.map(Loader::len),
        is_augmented => report.train.is_some_and(Loader::is_augmented),
        has_margins => report.margins.is_some(),
        verdicts => Serde(&facts.verdicts),
        baseline_label => facts.verdicts.first().map(|verdict| plot::list(&verdict.fact.baseline_label)),
        cautions => Serde(&facts.cautions),
        curves => Serde(report.history.filter(|history| !history.epochs.is_empty()).map(charts::curves)),
        history_note => report.history_note.clone(),
        temperature => format!("{:.2}", facts.temperature),
        is_calibrated => facts.temperature != 1.0,
        calibration => Serde(&facts.calibration),
        reliability => charts::reliability(facts),
        classes => Serde(classes),
        matrices => Serde(matrix::matrices(&facts.confusion, &description.classes)),
        pairs => Serde(pairs),
        mistake_count => facts.mistakes.len(),
        suspect_count => facts.suspects.len(),
        findings => Serde(findings(facts.problems)),
        settings => Serde(settings),
        command => facts.command,
        versions => Serde(&facts.versions),
        gallery => Serde(Gallery::of(report, facts, began)?),
    };
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.add_filter("short", shorten);
    templates.add_filter("percent", percent);
    templates.add_filter("grouped", grouped);
    templates.add_filter("length", |list: minijinja::Value| list.len());
    // The name's ending is what turns escaping on.
    let html = templates.render_named_str("page.html", include_str!("page.html"), page);
    html.map_err(|cause| Error::Other(cause.into()))
}

pub(super) fn shorten(text: &str) -> String {
    plot::shorten_to(text, MOST_LETTERS)
}

/// It never rounds a share to none or all.
fn percent(share: f64) -> String {
    let tenths = (1000.0 * share).round();
    let is_between = share > 1e-9 && share < 1.0 - 1e-9;
    format!("{:.1}%", if is_between { tenths.clamp(1.0, 999.0) } else { tenths } / 10.0)
}

fn grouped(count: usize) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

fn findings(problems: &[Problem]) -> Vec<Findings> {
    let mut sorted = Vec::from_iter(problems);
    sorted.sort_by_key(|problem| problem.kind);
    let example = |problem: &&Problem| plot::shorten_to(&problem.to_string(), LETTERS_OF_A_FINDING);
    let of_a_kind = |problems: &[&Problem]| Findings {
        kind: problems[0].kind.to_string(),
        count: problems.len(),
        examples: problems.iter().take(FINDINGS_OF_A_KIND).map(example).collect(),
    };
    sorted.chunk_by(|first, second| first.kind == second.kind).map(of_a_kind).collect()
}

/// Adds the name and the text of each setting that is set.
fn flatten(name: &str, value: &Value, rows: &mut Vec<(String, String)>) {
    let text = match value {
        Value::Null | Value::Bool(false) => return,
        Value::Object(fields) => {
            return fields.iter().for_each(|(key, value)| flatten(&format!("{name} {key}"), value, rows));
        }
        Value::Bool(true) => "yes".to_owned(),
        Value::String(text) => text.clone(),
        // An `f32` has become an `f64` on the way, with digits that nobody gave it.
        Value::Number(number) if number.is_f64() => (number.as_f64().unwrap_or_default() as f32).to_string(),
        other => other.to_string(),
    };
    rows.push((name.trim().replace('_', " "), shorten(&text)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_written_for_people() {
        assert_eq!(
            [0.0, 1e-5, 0.8914, 0.99999, 1.0].map(percent),
            ["0.0%", "0.1%", "89.1%", "99.9%", "100.0%"]
        );
        assert_eq!([7, 1_000, 1_234_005].map(grouped), ["7", "1,000", "1,234,005"]);
    }
}
