//! `predict`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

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

#[test]
fn each_extra_has_columns_of_its_own_which_a_failed_row_leaves_empty() {
    let scratch = Scratch::trained();
    let line = "predict run data/red/red_0.png absent.png --threshold 0.1 --top-k 2 --tta --embeddings";
    scratch.run(&format!("{line} --heat-maps maps --out rows.csv"));
    let csv = scratch.read("rows.csv");
    let rows: Vec<Vec<&str>> = csv.lines().map(|line| line.split(',').collect()).collect();
    let header =
        "path,label,confidence,abstained,top_1,probability_1,top_2,probability_2,heat_map,embedding_0,";
    assert!(
        csv.starts_with(header) && rows.len() == 3 && rows.iter().all(|row| row.len() == 9 + 256),
        "{csv}"
    );
    assert_eq!(rows[1][1..6], ["red", rows[1][2], "false", "red", rows[1][2]]);
    assert_eq!(tapetum::data::Image::open(scratch.path(rows[1][8])).unwrap().size(), 12.into());
    assert!(rows[2][2].starts_with("error: ") && rows[2][3..].iter().all(|cell| cell.is_empty()));

    let answer: Value = serde_json::from_str(&scratch.run(&format!("{line} --json")).stdout).unwrap();
    let first = &answer["predictions"][0];
    assert_eq!([&first["abstained"], &first["top"][0]["label"]], [&json!(false), &json!("red")]);
    assert_eq!(first["embedding"].as_array().unwrap().len(), 256);

    scratch.succeed("predict run data/red --out rows.csv");
    scratch.write("checked.csv", "path,label,confidence,checked\n");
    scratch.refuse("predict run data/red --out checked.csv", "--overwrite");
    scratch.refuse("predict run data/red --heat-maps maps", "--overwrite");
    scratch.refuse("predict run data --heat-maps data/zebra/maps --overwrite", "to be predicted");
    assert_eq!(scratch.run("predict run data --threshold 80").status, Some(2));
}

#[test]
fn a_path_on_standard_input_is_answered_before_the_next_is_sent() {
    let scratch = Scratch::trained();
    let mut command = scratch.command("predict run - --batch-size 1");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut paths = child.stdin.take().unwrap();
    let mut rows = BufReader::new(child.stdout.take().unwrap()).lines().skip(1);
    for (colour, ending) in [("red", "\n\n"), ("blue", "\r\n")] {
        write!(paths, "data/{colour}/{colour}_0.png{ending}").unwrap();
        assert!(
            rows.next().unwrap().unwrap().starts_with(&format!("data/{colour}/{colour}_0.png,{colour},"))
        );
    }
    drop(paths);
    assert!(rows.next().is_none() && child.wait().unwrap().success());
}

#[test]
fn earlier_predictions_give_way_only_to_new_ones() {
    let scratch = Scratch::trained();
    scratch.succeed("predict run data/red --out rows.csv");
    let (earlier, files) = (scratch.read("rows.csv"), || scratch.path(".").read_dir().unwrap().count());
    let before = files();
    for slip in ["data/rde", "-"] {
        let output =
            scratch.command(&format!("predict run {slip} --out rows.csv")).stdin(Stdio::null()).output();
        assert!(String::from_utf8_lossy(&output.unwrap().stderr).contains("rows.csv is as it was"));
        assert_eq!((scratch.read("rows.csv"), files()), (earlier.clone(), before));
    }
    scratch.succeed("predict run data/blue --out rows.csv");
    assert!(scratch.read("rows.csv").contains("blue_0") && files() == before);
}
