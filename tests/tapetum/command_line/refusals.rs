//! Bad input gets one line with the cause and the remedy, and harms nothing.

use std::fs;
use std::net::TcpListener;

use tapetum::recipes::RunFolder;

use super::{Outcome, QUICK, Scratch};

#[test]
fn bad_data_and_architectures_fail_and_leave_no_run() {
    let scratch = Scratch::new();
    scratch.write("notes/readme.txt", "no images");
    scratch.write("single/red/0.png", fs::read(scratch.path("data/red/red_0.png")).unwrap());
    for (arguments, words) in [
        (format!("absent {QUICK}"), "absent"),
        (format!("notes {QUICK}"), "no images"),
        (format!("single {QUICK}"), "one class"),
        ("data --arch resnet19".into(), "resnet18, resnet34"),
        ("data --arch resnet18".into(), "timm/resnet18.tv_in1k"),
        ("data --arch small_resnet --epochs 0".into(), "0 epochs"),
    ] {
        let outcome = scratch.run(&format!("train {arguments} --out run"));
        outcome.assert_refusal(words);
        assert!(outcome.stderr.lines().count() == 1 && !scratch.path("run").exists(), "{}", outcome.stderr);
    }
    scratch.refuse("bench --arch vgg", "unknown architecture");
    scratch.refuse("bench --arch small_resnet --size 8 --batch-size 1", "batch size of 2");
    scratch.refuse("bench --batch-size 999999999", "cannot hold");
}

#[test]
fn a_hub_that_hangs_up_is_named() {
    let (scratch, server) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let endpoint = format!("http://{}", server.local_addr().unwrap());
    std::thread::spawn(move || server.incoming().for_each(drop));
    let mut command = scratch.command("train data --arch resnet18");
    command
        .env("HF_HUB_OFFLINE", "0")
        .env("HF_ENDPOINT", endpoint)
        .env("NO_PROXY", "127.0.0.1")
        .env_remove("HF_TOKEN");
    Outcome::of(&mut command).assert_refusal("timm/resnet18.tv_in1k");
}

#[test]
fn wrong_usage_has_status_2_and_names_the_flag() {
    let scratch = Scratch::new();
    let wrong = [
        "--size 1",
        "--size 99999999",
        "--batch-size 0",
        "--batch-size 1",
        "--lr nan",
        "--lr 0",
        "--lr -1",
        "--lr inf",
        "--threads 0",
        "--device tpu",
        "--resize stretch",
        "--ema 1",
        "--label-regex (",
        "--accumulate 0",
        "--colour",
    ];
    for flag in wrong {
        let Outcome { status, stderr, .. } = scratch.run(&format!("train data {flag}"));
        let name = flag.split(' ').next().unwrap();
        assert!(status == Some(2) && stderr.lines().next().unwrap().contains(name), "{flag}: {stderr}");
    }
}

#[test]
fn a_loss_that_explodes_stops_the_run_and_saves_nothing() {
    let scratch = Scratch::new();
    scratch.refuse(&format!("train data {QUICK} --lr 1e30 --out run"), "the loss became");
    assert!(!scratch.path("run").exists());
}

#[test]
fn other_files_are_never_replaced_by_a_slip() {
    let scratch = Scratch::trained();
    scratch.write("mine/log.csv", "file,label\n");
    scratch.refuse(&format!("train data {QUICK} --out mine --overwrite"), "other things than a run");
    scratch.refuse("predict run data/red --out mine/log.csv", "--overwrite");
    scratch.refuse("predict run data/red --out run/model.safetensors", "--overwrite");
    assert_eq!(scratch.read("mine/log.csv"), "file,label\n");
    for flags in ["--overwrite", "", "--json", ""] {
        scratch.succeed(format!("predict run data/red --out mine/log.csv {flags}").trim_end());
    }
}

#[test]
fn a_split_that_is_not_the_models_is_not_trusted() {
    let scratch = Scratch::trained();
    scratch
        .write("run/split.csv", scratch.read("run/split.csv").lines().take(5).collect::<Vec<_>>().join("\n"));
    scratch.refuse("evaluate run data", "split.csv");
}

#[test]
fn a_run_folder_is_checked_first_and_replaced_only_when_asked() {
    let scratch = Scratch::trained();
    let model = || fs::read(scratch.path("run/model.safetensors")).unwrap();
    let before = model();
    scratch.write("run/notes.txt", "mine");
    // The data is missing too, so these refusals came before it was looked at.
    scratch.refuse("train absent --out run", "--overwrite");
    scratch.refuse("train absent --out run/notes.txt", "this is a file");
    scratch.refuse("train absent --out run/notes.txt/below", "notes.txt/below");
    let claim = RunFolder::create(scratch.path("busy")).unwrap();
    scratch.refuse("train absent --out busy --overwrite", "another run");
    drop(claim);

    scratch.refuse(&format!("train data {QUICK} --lr 1e30 --out run --overwrite"), "the loss became");
    assert!(model() == before);
    scratch.succeed(&format!("train data {QUICK} --seed 1 --out run --overwrite"));
    assert!(model() != before && scratch.read("run/notes.txt") == "mine");
}

#[test]
fn a_missing_or_damaged_model_is_named() {
    let scratch = Scratch::trained();
    scratch.refuse("predict absent data", "no model here");
    scratch.refuse("evaluate data data", "no model here");
    scratch.refuse("predict run run", "no images");
    scratch.refuse("predict run data --out absent/rows.csv", "absent/rows.csv");

    let whole = fs::read(scratch.path("run/model.safetensors")).unwrap();
    let mut altered = whole.clone();
    altered[whole.len() - 100] ^= 1;
    for bytes in [&whole[..whole.len() / 2], &altered, b"", b"path,label"] {
        scratch.write("run/model.safetensors", bytes);
        scratch.refuse("predict run data", "model.safetensors");
    }
}
