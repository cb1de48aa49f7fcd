//! `predict`.

use serde_json::{Value, json};

use super::{Outcome, QUICK, Scratch};
use crate::support::{COLOURS, tinted};

fn columns(csv: &str, count: usize) -> Vec<String> {
    csv.lines().map(|line| line.split(',').take(count).collect::<Vec<_>>().join(",")).collect()
}

#[test]
fn rows_carry_their_paths_in_a_stable_order() {
    let scratch = Scratch::trained();
    let csv = scratch.succeed("predict run data/red/red_3.png data/blue --batch-size 7").stdout;
    assert!(csv.starts_with("path,label,confidence\n") && csv.lines().count() == 22);
    assert_eq!(
        columns(&csv, 2)[1..4],
        ["data/red/red_3.png,red", "data/blue/blue_0.png,blue", "data/blue/blue_1.png,blue"]
    );

    let line = "predict run/model.safetensors data/red/red_3.png data/blue --batch-size 7 --out rows.csv";
    assert_eq!((scratch.succeed(line).stdout, scratch.read("rows.csv")), (String::new(), csv));

    let answer = scratch.json("predict run data/green");
    let first = &answer["predictions"][0];
    assert_eq!(
        [&answer["classes"], &first["path"], &first["label"]],
        [&json!(COLOURS), &json!("data/green/green_0.png"), &json!("green")]
    );
    assert_eq!(first["probabilities"][1], first["confidence"]);
}

#[test]
fn a_damaged_file_gets_a_row_and_a_failing_status_and_the_rest_are_predicted() {
    let scratch = Scratch::trained();
    scratch.write("broken.jpg", "not an image");
    let Outcome { status, stdout, stderr } =
        scratch.run("predict run broken.jpg data/red/red_0.png --batch-size 1");
    assert_eq!(columns(&stdout, 2)[1..], ["broken.jpg,", "data/red/red_0.png,red"]);
    assert!(status == Some(1) && stdout.contains("error: not a JPEG") && stderr.contains("broken.jpg"));

    let outcome = scratch.run("predict run broken.jpg absent.png data/red/red_0.png --json");
    let rows = &serde_json::from_str::<Value>(&outcome.stdout).unwrap()["predictions"];
    assert!(rows[0]["label"].is_null() && rows[1]["error"].is_string() && rows[2]["label"] == "red");
    assert!(outcome.status == Some(1) && outcome.stderr.contains("2 of 3 files"));
}

#[test]
fn no_cell_runs_as_a_formula() {
    let scratch = Scratch::new();
    for (old, new) in [("data/red", "data/=1+1"), ("data/blue", "data/-1")] {
        std::fs::rename(scratch.path(old), scratch.path(new)).unwrap();
    }
    scratch.succeed(&format!("train data {QUICK} --out run"));
    scratch.write("@red.png", tinted(&[2], 50).to_png());
    scratch.write("blue.png", tinted(&[0], 50).to_png());
    assert_eq!(
        columns(&scratch.succeed("predict run @red.png blue.png").stdout, 2)[1..],
        ["'@red.png,'=1+1", "blue.png,-1"]
    );
    assert!(scratch.read("run/split.csv").contains("\n'=1+1/red_0.png,'=1+1,"));
}

#[test]
fn a_submission_follows_its_sample_and_matches_ids_by_name() {
    let scratch = Scratch::trained();
    for (id, colour) in [("1", 0), ("10", 1), ("002", 2), ("unlisted", 0)] {
        scratch.write(&format!("test/{id}.png"), tinted(&[colour], 70).to_png());
    }
    let submit = |sample: &str| {
        scratch.write("sample.csv", sample);
        scratch.run("predict run test --submission sample.csv")
    };
    assert_eq!(submit("Id,Kind\n002,x\n10,x\n1,x\n").stdout, "Id,Kind\n002,red\n10,green\n1,blue\n");

    let shares = submit("id,red,blue,green\n1,0,0,0\n").stdout;
    let cells: Vec<f32> =
        shares.lines().nth(1).unwrap().split(',').map(|cell| cell.parse().unwrap()).collect();
    assert!(shares.starts_with("id,red,blue,green\n") && cells[2] > 0.5, "{shares}");

    submit("id,label\n1,x\n2,x\n").assert_refusal("line 3");
    submit("id,cat,dog\n1,0,0\n").assert_refusal("columns");
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let scratch = Scratch::trained();
    for line in ["predict run data", "predict run data --json", "evaluate run data"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let outcome = Outcome::of(scratch.command(line).stdout(writer));
        assert_eq!((outcome.status, outcome.stderr.as_str()), (Some(0), ""));
    }
}
