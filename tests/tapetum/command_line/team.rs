//! Several processes under `mpirun`, on loopback. `scripts/check_team.sh` runs those that need it.

use super::{Outcome, QUICK, Scratch};

#[test]
#[cfg(not(feature = "mpi"))]
fn a_build_without_mpi_refuses_to_run_as_one_of_several() {
    let scratch = Scratch::new();
    let mut command = scratch.command(&format!("train data {QUICK}"));
    Outcome::of(command.env("OMPI_COMM_WORLD_SIZE", "2")).assert_refusal("--features mpi");
}

#[cfg(feature = "mpi")]
mod with_mpi {
    use std::process::Command;

    use serde_json::Value;
    use tapetum::nn::Weights;

    use super::super::models::dinov2;
    use super::super::resume::{RESULTS, after_a_row};
    use super::*;

    const PROGRAM: &str = env!("CARGO_BIN_EXE_tapetum");

    impl Scratch {
        /// Open MPI's launcher, with the words that say what each process runs.
        fn launch(&self, processes: &str) -> Command {
            let mut launcher = Command::new("mpirun");
            launcher.args(["--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,tcp"]);
            launcher.args(["--mca", "btl_tcp_if_include", "lo", "--mca", "oob_tcp_if_include", "lo"]);
            self.prepare(launcher, processes)
        }

        fn team(&self, processes: usize, line: &str) -> Command {
            self.launch(&format!("-n {processes} {PROGRAM} {line} --threads 1"))
        }

        /// Stdout parses only if one process printed it.
        #[track_caller]
        fn team_json(&self, processes: usize, line: &str) -> Value {
            let outcome = Outcome::of(&mut self.team(processes, &format!("{line} --json")));
            assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
            serde_json::from_str(&outcome.stdout).unwrap()
        }

        /// The largest difference between two runs' weights.
        fn distance(&self, runs: [&str; 2]) -> f32 {
            let [first, second] =
                runs.map(|run| Weights::load(self.path(run).join("model.safetensors")).unwrap());
            let gaps =
                first.iter().map(|(name, weight)| (weight - &second[name]).abs().max().item().unwrap());
            gaps.fold(0.0, f32::max)
        }
    }

    /// Batches of 11 and a last validation batch of 1 cannot be shared evenly.
    const WITHOUT_BATCH_NORM: &str =
        "train data --arch ./dinov2 --size 32 --batch-size 11 --precision f32 --clip 1";

    #[test]
    fn two_or_three_processes_give_the_weights_and_scores_of_one() {
        let scratch = Scratch::new();
        scratch.write_body("dinov2", &dinov2());
        let line = format!("{WITHOUT_BATCH_NORM} --epochs 3");
        let alone = scratch.json(&format!("{line} --out alone"));
        scratch.succeed(&format!("{WITHOUT_BATCH_NORM} --epochs 2 --out shorter"));
        assert!(scratch.distance(["alone", "shorter"]) > 1e-4);
        for processes in [2, 3] {
            let together =
                scratch.team_json(processes, &format!("{line} --out run --overwrite --tensorboard"));
            let distance = scratch.distance(["alone", "run"]);
            assert!(distance < 2e-6, "{processes} processes: {distance}");
            assert!(["accuracy", "recall", "items"].iter().all(|key| together[key] == alone[key]));
            assert_eq!(scratch.run_files("run"), RESULTS);
        }
        assert_eq!(std::fs::read_dir(scratch.path("run/tensorboard")).unwrap().count(), 2);
    }

    #[test]
    fn the_job_fails_when_either_process_dies_and_resumes_to_the_same_model() {
        let scratch = Scratch::new();
        let line = "train data --arch small_resnet --epochs 100 --batch-size 8 --checkpoint-every 0s";
        let unbroken = scratch.team_json(2, &format!("{line} --out unbroken"));
        assert!(unbroken["accuracy"].as_f64().unwrap() > 0.9);
        for which in ["--newest", "--oldest"] {
            let command = scratch.team(2, &format!("{line} --resume"));
            let (status, _) =
                after_a_row(command, |launcher| format!("pkill -KILL {which} --parent {launcher}"));
            assert!(!status.success() && scratch.path("runs/train/checkpoint.safetensors").exists());
        }
        scratch.team_json(2, &format!("{line} --resume"));
        assert!(scratch.bytes("runs/train/model.safetensors") == scratch.bytes("unbroken/model.safetensors"));
    }

    #[test]
    fn the_first_pass_is_shared_too() {
        let scratch = Scratch::with_faint_images();
        let line = "train faint --arch ./weights --size 8 --precision f32";
        scratch.succeed(&format!("{line} --head-only --out alone"));
        scratch.team_json(2, &format!("{line} --head-only --out run"));
        assert!(scratch.distance(["alone", "run"]) < 1e-3);
        assert_eq!(scratch.team_json(2, &format!("{line} --augment none --lr 0.02"))["head_only"], false);
    }

    #[test]
    fn processes_with_other_settings_or_too_few_images_are_refused() {
        let scratch = Scratch::new();
        let one = format!("-n 1 {PROGRAM} train data {QUICK}");
        for (mut command, words) in [
            (scratch.launch(&format!("{one} : {one} --seed 3")), "seed was 0 and is 3"),
            (scratch.team(2, "train data --arch small_resnet --batch-size 3"), "batch size of 4 or more"),
        ] {
            let outcome = Outcome::of(&mut command);
            assert!(outcome.status != Some(0) && outcome.stderr.contains(words), "{}", outcome.stderr);
        }
    }

    #[test]
    #[ignore = "needs the simulator"]
    fn nvidia_gpus_in_a_ring_give_the_weights_of_one_processor() {
        let scratch = Scratch::new();
        scratch.write_body("dinov2", &dinov2());
        let line = format!("{WITHOUT_BATCH_NORM} --epochs 0");
        scratch.succeed(&format!("{line} --out alone"));
        let mut command = scratch.team(2, &format!("{line} --device cuda --out run"));
        let outcome = Outcome::of(command.env("TAPETUM_CUDA_AVOID", "check").env("TMPDIR", scratch.path("")));
        assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
        assert!(scratch.distance(["alone", "run"]) < 2e-6);
        let names = std::fs::read_dir(scratch.path("")).unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(names.filter(|name| name.to_string_lossy().starts_with("ring")).count(), 1);
    }
}
