//! The command line: flags become library calls, with results on stdout and progress on stderr.
#![forbid(unsafe_code)]

mod commands;
mod flags;
mod output;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;
use commands::{Bench, Check, Demo, Devices, Evaluate, Export, Models, Predict, Train};
use tapetum::{Error, Team};

/// Trains image classifiers.
#[derive(Parser)]
#[command(
    name = "tapetum",
    version,
    after_help = "Start with `tapetum demo`, which needs no data and no network."
)]
enum Command {
    /// Train a small network on a built-in sample of Fashion-MNIST
    Demo(Demo),
    /// Train a classifier on labelled images
    Train(Box<Train>),
    /// List what is wrong with labelled images, without training
    Check(Check),
    /// Label images with a trained model
    Predict(Predict),
    /// Score a trained model on labelled images
    Evaluate(Evaluate),
    /// List the networks, with their size, cost and licence
    Models(Models),
    /// Write a trained model as ONNX, with its resizing and class names inside
    Export(Export),
    /// Time a step of training or prediction, with random weights
    Bench(Bench),
    /// List the processor and the GPUs, or check that they compute correctly
    Devices(Devices),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Demo(command) => Team::run(|_| command.run()),
        Command::Train(command) => Team::run(|_| command.run()),
        Command::Check(command) => command.run(),
        Command::Predict(command) => command.run(),
        Command::Evaluate(command) => command.run(),
        Command::Models(command) => command.run(),
        Command::Export(command) => command.run(),
        Command::Bench(command) => command.run(),
        Command::Devices(command) => command.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has all that it wants, as `head` does.
        Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {}", output::one_line(&error));
            if let Error::Interrupted = error {
                tapetum::train::Signals::pass_on();
            }
            ExitCode::FAILURE
        }
    }
}
