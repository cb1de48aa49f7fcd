//! Fine-tunes a ResNet-34 on the 37 breeds of Oxford-IIIT Pet.
//!
//! `cargo run --release --example pets -- [DATA]`, where `DATA` is the folder of photos. Without it they are
//! downloaded. It writes five pictures and the model.

use tapetum::prelude::*;
use tapetum::{plot, progress};

fn main() -> tapetum::Result<()> {
    let block = DataBlock::images(std::env::args().nth(1).unwrap_or("pets".into()))
        .label(Label::regex(r"(.+)_\d+\.jpg$")?)
        .split(Split::random(0.2).seed(42))
        .size(224)
        .augment(Augment::standard().min_scale(0.75))
        .on_progress(progress::data_listener());
    println!("{}", block.dry_run()?);
    let data = block.load()?;
    plot::batch(&data.train, 9)?.save("batch.png")?;

    let mut learner = Learner::pretrained(data, "resnet34")?.metric(ErrorRate).metric(Accuracy);
    learner.fine_tune(2)?;
    learner.classifier()?.save("pets.safetensors")?;

    learner.recorder.plot_loss().save("loss.png")?;
    learner.recorder.plot_metric("accuracy").save("accuracy.png")?;
    let interpretation = learner.interpret()?;
    interpretation.confusion_matrix().save("confusion.png")?;
    interpretation.plot_mistakes(9)?.save("mistakes.png")?;
    println!("accuracy {:.4}", Accuracy.measure(interpretation.predictions()));
    Ok(())
}
