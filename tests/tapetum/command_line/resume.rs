//! Runs that are stopped, killed or short of disk, and `--resume`.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;

use serde_json::Value;
use tapetum::data::Random;
use tapetum::train::Checkpoint;

use super::{Outcome, QUICK, Scratch};
use crate::support::tinted;

pub(super) const RESULTS: [&str; 5] =
    ["log.csv", "model.safetensors", "report.html", "split.csv", "summary.json"];

/// A run that never finishes by itself.
const ENDLESS: &str = "train data --arch small_resnet --epochs 1000000 --batch-size 8 --threads 1";

impl Scratch {
    /// What `folder` holds of results, checkpoints and hidden files, sorted.
    pub(super) fn run_files(&self, folder: &str) -> Vec<String> {
        let names = fs::read_dir(self.path(folder)).unwrap().map(|entry| entry.unwrap().file_name());
        let mut names = Vec::from_iter(names.map(|name| name.into_string().unwrap()));
        names.retain(|name| {
            RESULTS.contains(&name.as_str()) || name.starts_with('.') || name.starts_with("checkpoint")
        });
        names.sort();
        names
    }

    pub(super) fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Sends `signal` once the first epoch's row is out. Gives the signal that ended the run, and its stderr.
    pub(super) fn stop(&self, line: &str, signal: &str) -> (Option<i32>, String) {
        let (status, stderr) =
            after_a_row(self.command(line), |process| format!("kill -s {signal} {process}"));
        (status.signal(), stderr)
    }

    /// Starts `line` again and again, and kills it so many times at random moments. Each run that finishes must have
    /// the unbroken one's model.
    pub(super) fn check_kills(&self, line: &str, kills: usize) {
        let (mut random, start) = (Random::new(0, 0, 0), Instant::now());
        let unbroken = self.json(&format!("{line} --out unbroken --threads 1 --overwrite"));
        let (length, mut killed) = (start.elapsed(), 0);
        while killed < kills {
            loop {
                let threads = 1 + random.up_to(1);
                let mut command = self.command(&format!("{line} --out run --resume --threads {threads}"));
                let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
                if killed < kills {
                    std::thread::sleep(length.mul_f32(random.uniform(0.0, 0.6)));
                    child.kill().unwrap();
                }
                let output = child.wait_with_output().unwrap();
                if output.status.signal().is_none() {
                    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
                    break;
                }
                killed += 1;
            }
            assert!(
                self.bytes("run/model.safetensors") == self.bytes("unbroken/model.safetensors"),
                "{line}"
            );
            let summary: Value = serde_json::from_str(&self.read("run/summary.json")).unwrap();
            assert!(["accuracy", "epochs", "rate"].iter().all(|key| summary[key] == unbroken[key]));
            assert_eq!(self.run_files("run"), RESULTS);
            fs::remove_dir_all(self.path("run")).unwrap();
        }
    }
}

/// Runs the shell line that `action` makes of the process's number, once the first epoch's row is out.
pub(super) fn after_a_row(mut command: Command, action: impl FnOnce(u32) -> String) -> (ExitStatus, String) {
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let (mut reader, mut stderr) = (BufReader::new(child.stderr.take().unwrap()), String::new());
    while !stderr.contains("train_loss") {
        assert!(reader.read_line(&mut stderr).unwrap() > 0, "{stderr}");
    }
    assert!(Command::new("sh").args(["-c", &action(child.id())]).status().unwrap().success());
    reader.read_to_string(&mut stderr).unwrap();
    (child.wait().unwrap(), stderr)
}

#[test]
fn twenty_kills_at_random_moments_all_resume_to_the_same_model() {
    let scratch = Scratch::new();
    scratch.write_weights();
    let everything = "--lr auto --ema 0.8 --mixup --accumulate 2 --clip 0.5 --patience 2";
    for (flags, kills) in [("--seed 1", 12), (everything, 8)] {
        let line =
            format!("train data --arch ./weights --epochs 2 --batch-size 12 {flags} --checkpoint-every 0s");
        scratch.check_kills(&line, kills);
    }
}

#[test]
fn ctrl_c_and_sigterm_leave_a_checkpoint_that_the_next_command_goes_on_from() {
    let (scratch, mut steps) = (Scratch::new(), 0);
    for (name, number) in [("INT", 2), ("TERM", 15)] {
        let (signal, stderr) = scratch.stop(&format!("{ENDLESS} --resume"), name);
        assert!(signal == Some(number) && stderr.trim_end().ends_with("(--resume)"), "{stderr}");
        assert_eq!(stderr.contains("resuming after"), steps > 0);
        assert_eq!(scratch.run_files("runs/train"), ["checkpoint-split.csv", "checkpoint.safetensors"]);
        let checkpoint = Checkpoint::load(scratch.path("runs/train/checkpoint.safetensors")).unwrap();
        assert!(
            checkpoint.recorder().steps.len()
                > std::mem::replace(&mut steps, checkpoint.recorder().steps.len())
        );
    }
    scratch.refuse(&format!("{ENDLESS} --out runs/train"), "--resume");
    scratch.succeed(&format!("train data {QUICK} --out runs/train --overwrite"));
    assert_eq!(scratch.run_files("runs/train"), RESULTS);
}

#[test]
fn changed_data_or_settings_are_refused_by_name_and_harm_nothing() {
    let scratch = Scratch::trained();
    scratch.stop(&format!("{ENDLESS} --out stopped"), "TERM");
    let kept = || ["stopped/checkpoint.safetensors", "run/model.safetensors"].map(|name| scratch.bytes(name));
    let (before, image) = (kept(), scratch.bytes("data/red/red_3.png"));
    for line in
        [format!("{ENDLESS} --out stopped --resume"), format!("train data {QUICK} --out run --resume")]
    {
        scratch.refuse(&format!("{line} --seed 2"), "seed was 0 and is 2");
        scratch.refuse(&format!("{line} --flip all"), "augment flip was");
        scratch.refuse(&format!("{line} --resize pad"), r#"resize was "crop" and is "pad""#);
        scratch.refuse(&format!("{line} --precision f32"), "precision was");
        scratch.refuse(&format!("{line} --train-all"), "was in the valid set and is in the train set");
        scratch
            .refuse(&format!(r"{line} --label-regex (.).*_"), r#"was labelled "blue" and is labelled "b""#);
        scratch.write("data/red/red_3.png", tinted(&[2], 99).to_png());
        scratch.refuse(&line, "red/red_3.png has other contents");
        fs::rename(scratch.path("data/red/red_3.png"), scratch.path("data/red/more.png")).unwrap();
        scratch.refuse(&line, "red/red_3.png is gone");
        scratch.write("data/red/red_3.png", &image);
        scratch.refuse(&line, "red/more.png is new");
        fs::remove_file(scratch.path("data/red/more.png")).unwrap();
    }
    assert!(kept() == before);
}

#[test]
fn resuming_a_finished_run_reports_its_result_wherever_the_data_has_moved() {
    let scratch = Scratch::new();
    let first = scratch.succeed(&format!("train data {QUICK} --out run --resume --json"));
    fs::rename(scratch.path("data"), scratch.path("moved")).unwrap();
    let second = scratch.succeed(&format!("train moved {QUICK} --out run --resume --json"));
    assert_eq!(second.stdout, first.stdout);
    assert!(first.stderr.contains("train_loss") && !second.stderr.contains("train_loss"));
}

#[test]
fn results_that_were_half_moved_into_place_are_completed() {
    let scratch = Scratch::trained();
    let (summary, line) =
        (scratch.read("run/summary.json"), format!("train data {QUICK} --out run --resume"));
    scratch.write("run/.tapetum-drafts/half", "of a file");
    for name in ["split.csv", "summary.json"] {
        scratch.write(&format!("run/.tapetum-finished/{name}"), scratch.bytes(&format!("run/{name}")));
        fs::remove_file(scratch.path(&format!("run/{name}"))).unwrap();
    }
    assert!(scratch.succeed(&line).stderr.contains("already finished"));
    assert_eq!(
        (scratch.run_files("run"), scratch.read("run/summary.json")),
        (RESULTS.map(String::from).into(), summary)
    );
}

#[test]
fn a_full_disk_leaves_the_last_checkpoint_and_the_last_model_whole() {
    let scratch = Scratch::trained();
    scratch.stop(&format!("{ENDLESS} --out run --overwrite"), "TERM");
    let contents =
        || Vec::from_iter(scratch.run_files("run").iter().map(|name| scratch.bytes(&format!("run/{name}"))));
    let before = contents();
    assert_eq!(before.len(), RESULTS.len() + 2);
    // A cap on the size of files fails a write part of the way through, as a full disk does.
    let on_a_full_disk =
        |line: &str| Outcome::of(&mut scratch.command_under("trap '' XFSZ; ulimit -f 64", line));
    on_a_full_disk(&format!("{ENDLESS} --out run --resume")).assert_refusal("checkpoint.safetensors");
    on_a_full_disk("train data --arch small_resnet --epochs 1 --out run --overwrite")
        .assert_refusal("free space");
    assert!(contents() == before);
}
