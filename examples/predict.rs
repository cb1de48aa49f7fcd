//! Labels images with a trained model, on two threads. It needs none of the crate's features.
//!
//! ```text
//! cargo run --release --no-default-features --example predict -- MODEL IMAGE...
//! ```

use tapetum::{Classifier, CpuOptions, Device, Error};

fn main() -> tapetum::Result<()> {
    let mut arguments = std::env::args_os().skip(1);
    let model =
        arguments.next().ok_or(Error::Setting("give a run folder or a model file, and images".into()))?;
    Device::cpu(CpuOptions { threads: Some(2), ..CpuOptions::default() })?.set_default();
    let classifier = Classifier::load(model)?;
    for image in arguments {
        let prediction = classifier.predict_file(&image)?;
        println!("{}: {} ({:.2})", image.display(), prediction.label, prediction.confidence);
    }
    Ok(())
}
