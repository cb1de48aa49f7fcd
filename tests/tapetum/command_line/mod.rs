//! The real binary, in a scratch folder, with no network.

mod devices;
mod export;
#[cfg(unix)]
mod head_first;
mod honesty;
#[cfg(target_os = "linux")]
mod limits;
mod models;
mod predict;
mod refusals;
mod report;
#[cfg(unix)]
mod resume;
#[cfg(unix)]
mod team;
mod train;

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tapetum::models::Architecture;
use tempfile::TempDir;

use crate::support::write_tinted;

/// Settings under which the tinted images are learned in a moment.
const QUICK: &str = "--arch small_resnet --epochs 6 --batch-size 8 --augment none";

/// A working folder whose `data` holds three class folders.
struct Scratch(TempDir);

struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Scratch {
    fn new() -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        write_tinted(&scratch.path("data"));
        scratch
    }

    /// The same, with a model in `run`.
    fn trained() -> Self {
        let scratch = Self::new();
        scratch.succeed(&format!("train data {QUICK} --out run"));
        scratch
    }

    /// Weights of a `small_resnet` in `weights`, laid out as pretrained ones are.
    fn write_weights(&self) {
        let inputs = json!({"input_size": [3, 12, 12], "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.2, 0.2]});
        let config = json!({"architecture": "small_resnet", "num_classes": 2, "pretrained_cfg": inputs});
        self.write("weights/config.json", config.to_string());
        let weights = Architecture::named("small_resnet").unwrap().untrained(3, 2).weights();
        weights.save(self.path("weights/model.safetensors")).unwrap();
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    fn command(&self, line: &str) -> Command {
        self.prepare(Command::new(env!("CARGO_BIN_EXE_tapetum")), line)
    }

    /// The same command, after a shell has set some `limits`.
    #[cfg(unix)]
    fn command_under(&self, limits: &str, line: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!(r#"{limits}; exec "$0" "$@""#), env!("CARGO_BIN_EXE_tapetum")]);
        self.prepare(shell, line)
    }

    fn prepare(&self, mut command: Command, line: &str) -> Command {
        command.args(line.split(' ')).current_dir(&self.0).env("TAPETUM_HOME", self.path("home"));
        command.env("HF_HUB_CACHE", self.path("hub")).env("HF_HUB_OFFLINE", "1");
        command
    }

    fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }

    #[track_caller]
    fn succeed(&self, line: &str) -> Outcome {
        let outcome = self.run(line);
        assert_eq!(outcome.status, Some(0), "{line}: {}", outcome.stderr);
        outcome
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.succeed(&format!("{line} --json")).stdout).unwrap()
    }

    #[track_caller]
    fn refuse(&self, line: &str, words: &str) {
        self.run(line).assert_refusal(words);
    }
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code(), stdout, stderr }
    }

    /// No result, and a last line with the cause and, after a semicolon, the remedy.
    #[track_caller]
    fn assert_refusal(&self, words: &str) {
        let last = self.stderr.lines().last().unwrap_or_default();
        assert!(
            last.starts_with("error: ") && last.contains(words) && last.contains("; "),
            "{}",
            self.stderr
        );
        assert_eq!((self.status, self.stdout.as_str()), (Some(1), ""));
    }
}
