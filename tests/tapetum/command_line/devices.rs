//! `tapetum devices`, and `--device cuda`. `scripts/check_cuda.sh` runs the tests that need the simulator.

use std::env;

use serde_json::Value;

use super::{Outcome, Scratch};

#[test]
fn the_processor_is_listed_and_passes_its_check() {
    let scratch = Scratch::new();
    let listed: Value = serde_json::from_str(&scratch.succeed("devices --json").stdout).unwrap();
    assert!(listed["cpu"].as_str().unwrap().starts_with("cpu ("));
    assert!(listed["cuda"]["gpus"][0].is_object() || listed["cuda"]["problem"].is_string());

    let table = scratch.succeed("devices --check --device cpu --only training").stdout;
    let row = table.lines().find(|line| line.starts_with("training: steps")).unwrap();
    assert_eq!(row.matches(" ok").count(), 2, "{table}");
    assert_eq!(scratch.run("devices --check --device cpu --only nothing").status, Some(1));
}

#[test]
fn a_gpu_that_is_not_there_is_one_clear_line() {
    let scratch = Scratch::new();
    for line in ["train data --out run --device cuda:99", "devices --check --device cuda:99"] {
        let Outcome { status, stdout, stderr } = scratch.run(line);
        assert_eq!((status, stdout.as_str(), stderr.lines().count()), (Some(1), "", 1), "{stderr}");
        assert!(stderr.starts_with("error: cannot use cuda:99: "), "{stderr}");
    }
    assert!(!scratch.path("run").exists());
    assert_eq!(scratch.run("bench --device cuda:first").status, Some(2));
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_nvidia_libraries_are_listed_and_a_broken_one_is_explained() {
    let scratch = Scratch::new();
    let listed = scratch.succeed("devices").stdout;
    assert!(
        listed.contains("cuda:1 (Simulated sm_90, 80 GiB") && listed.contains("/nvrtc/libnvrtc.so.12"),
        "{listed}"
    );

    // The driver alone, a file that is no library, and no Python to look in.
    let folders = env::var_os("TAPETUM_CUDA_PATH").unwrap();
    let driver =
        env::split_paths(&folders).map(|folder| folder.join("libcuda.so.1")).find(|file| file.exists());
    scratch.write("few/libcuda.so.1", std::fs::read(driver.unwrap()).unwrap());
    scratch.write("few/libcudnn.so.9", "cut short");
    let mut command = scratch.command("bench --device cuda");
    let stderr = Outcome::of(command.env("TAPETUM_CUDA_PATH", scratch.path("few")).env("PATH", "")).stderr;
    for part in ["NVRTC was not found", "cuDNN cannot be opened", "nvidia-cudnn-cu13"] {
        assert!(stderr.contains(part), "{stderr}");
    }
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_nvidia_gpus_that_fail_the_check_do_not_train() {
    let scratch = Scratch::new();
    // With no compiler on the path, every kernel fails to build.
    let mut command = scratch.command("train data --arch small_resnet --out run --device cuda");
    let Outcome { status, stderr, .. } = Outcome::of(command.env("PATH", ""));
    assert!(status == Some(1) && stderr.contains("error: the check failed on cuda:0"), "{stderr}");
    assert!(!scratch.path("run").exists());
}
