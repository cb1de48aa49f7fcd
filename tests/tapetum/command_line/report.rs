//! The reports of `train` and `evaluate`.

use std::fs;

use serde_json::{Value, json};
use tapetum::Classifier;

use super::{Outcome, QUICK, Scratch};
use crate::support::{COLOURS, tinted};

impl Scratch {
    fn facts(&self, folder: &str) -> Value {
        serde_json::from_str(&self.read(&format!("{folder}/report.json"))).unwrap()
    }
}

#[test]
fn a_run_reports_what_it_printed_and_an_evaluation_leaves_that_alone() {
    let scratch = Scratch::new();
    let summary = scratch.json(&format!("train data {QUICK} --out run"));
    let (facts, page) = (scratch.facts("run"), scratch.read("run/report.html"));
    assert_eq!(facts["verdicts"][0]["accuracy"], summary["accuracy"]);
    assert_eq!(facts["command"], format!("tapetum train data {QUICK} --json"));
    let temperature = Classifier::load(scratch.path("run")).unwrap().description().temperature;
    assert!(temperature != 1.0 && facts["temperature"].as_f64().unwrap() as f32 == temperature);
    assert!(page.contains("fitted on these same images") && page.contains("learning rate"));
    assert!(scratch.read("run/classes.csv").starts_with("class,items,precision,recall,f1\nblue,4,"));

    for folder in ["runs/evaluate", "runs/evaluate-2"] {
        assert_eq!(scratch.json("evaluate run data")["report"], format!("{folder}/report.html"));
        assert_eq!(scratch.facts(folder)["confusion"], facts["confusion"]);
    }
    scratch.refuse("evaluate run data --out run", "not empty");
    assert_eq!(scratch.read("run/report.html"), page);

    let inside = Outcome::of(scratch.command("evaluate ../run .").current_dir(scratch.path("data")));
    assert!(inside.stdout.contains("report.html") && scratch.path("home/runs/evaluate/report.html").exists());
    assert_eq!(fs::read_dir(scratch.path("data")).unwrap().count(), COLOURS.len());
}

#[test]
fn a_report_that_cannot_be_written_costs_no_result_and_leaves_no_old_figure() {
    let scratch = Scratch::trained();
    fs::remove_file(scratch.path("run/report.json")).unwrap();
    scratch.write("run/report.json/in-the-way", "");
    let summary = scratch.json(&format!("train data {QUICK} --seed 1 --out run --overwrite"));
    assert!(summary["report_error"].as_str().unwrap().contains("report.json"));
    assert!(!scratch.path("run/report.html").exists() && !scratch.path("run/classes.csv").exists());

    scratch.write("runs", "a file");
    let outcome = scratch.succeed("evaluate run data");
    assert!(outcome.stderr.contains("no report") && outcome.stdout.contains("accuracy"));
}

#[test]
fn runs_with_no_validation_set_or_several_labels_get_what_applies() {
    let scratch = Scratch::new();
    scratch.succeed(&format!("train data {QUICK} --train-all --out all"));
    assert_eq!(
        (&scratch.facts("all")["verdicts"], &scratch.facts("all")["temperature"]),
        (&json!([]), &json!(1.0))
    );
    let page = scratch.read("all/report.html");
    assert!(page.contains("No accuracy") && page.contains("A batch as the model saw it"));

    // The first image is blue, and is also given green.
    let mut table = "file,label,is_valid\n".to_owned();
    for index in 0..120 {
        let colours = [&[0][..], &[1], &[2], &[0, 2]][index % 4];
        scratch.write(&format!("tags/{index}.png"), tinted(colours, index).to_png());
        let label = Vec::from_iter(colours.iter().map(|&colour| COLOURS[colour])).join(";");
        table += &format!(
            "{index}.png,{label}{},{}\n",
            if index == 0 { ";green" } else { "" },
            u8::from(index < 40)
        );
    }
    scratch.write("tags/labels.csv", table);
    scratch.succeed(&format!("train tags/labels.csv {QUICK} --label-separator ; --out several"));
    assert!(scratch.read("several/suspects.csv").contains("\n0.png,valid,blue;green,blue,-"));
    assert!(scratch.read("several/report.html").contains("with every label right"));
}

#[test]
fn the_command_is_quoted_and_loses_the_secrets_of_a_url() {
    let scratch = Scratch::trained();
    // A pattern is the one argument that can hold a URL without it being fetched.
    scratch.succeed(
        "evaluate run data --out=found --label-regex ([a-z]+)_|https://me:secret@host/a.zip?token=secret",
    );
    assert_eq!(
        scratch.facts("found")["command"],
        "tapetum evaluate run data --label-regex '([a-z]+)_|https://host/a.zip'"
    );
    assert!(!scratch.read("found/report.html").contains("secret"));
}
