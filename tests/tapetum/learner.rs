//! The loop: what it learns, what it leaves alone, and what it refuses.

use std::num::NonZero;

use tapetum::data::TensorBatch;
use tapetum::metrics::F1;
use tapetum::nn::{CrossEntropy, Linear};
use tapetum::prelude::*;
use tapetum::train::{MixUp, Phase, Schedule, Trainable};
use tapetum::{Error, RandomState};

use crate::support::{
    assert_close, assert_refused, image_learner, point_learner, points, tinted_block, values, watch,
};

#[test]
fn a_fit_learns_and_records_each_step_and_epoch() {
    let mut learner = point_learner().train_metrics();
    learner.fit_one_cycle(20, 0.03).unwrap();
    let recorder = &learner.recorder;
    assert_eq!((recorder.steps.len(), recorder.epochs.len()), (100, 20));
    let names: Vec<_> = recorder.epochs[0].scores.iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["train_loss", "valid_loss", "train_accuracy", "accuracy"]);
    assert!(recorder.last("accuracy").unwrap() > 0.85 && recorder.last("train_accuracy").unwrap() > 0.85);

    let average = recorder.steps.iter().fold(0.0, |average, step| 0.98 * average + 0.02 * step.loss);
    assert_close(recorder.last("train_loss").unwrap(), average / (1.0 - 0.98_f64.powi(100)), 1e-12);
}

#[test]
fn validation_changes_nothing_and_does_not_depend_on_its_batches() {
    let mut learner = point_learner().loss(CrossEntropy::new().class_weights(&[1.0, 5.0, 0.2]));
    learner.fit(1, 0.01).unwrap();
    let (valid, before) = (points(50), values(&learner.model));
    let [whole, uneven] = [50, 49].map(|size| learner.validate_on(&valid.loader(size)).unwrap());
    assert_close(uneven.loss, whole.loss, 1e-5);
    assert_eq!(Accuracy.measure(&uneven.predictions), Accuracy.measure(&whole.predictions));
    assert_eq!(values(&learner.model), before);
}

#[test]
fn each_epoch_has_a_new_order_even_across_fits() {
    let mut learner = Learner::new(point_learner().data, Linear::new(3, 3)).optimizer(Sgd::new(0.0)).quiet();
    (0..2).for_each(|_| learner.fit(1, 1e-30).unwrap());
    let losses: Vec<f64> = learner.recorder.steps.iter().map(|step| step.loss).collect();
    assert_ne!(losses[..5], losses[5..]);
    assert_close(losses[..5].iter().sum(), losses[5..].iter().sum(), 1e-5);
}

#[test]
fn fine_tuning_trains_head_and_norms_first_and_then_everything_with_new_moments() {
    let (callback, seen) = watch(|training| {
        let steps = training.optimizer.state().tensors()["head.weight.step"].item().unwrap();
        (training.model.trainable().len(), steps)
    });
    point_learner().callback(callback).fine_tune(1).unwrap();
    assert_eq!(seen.borrow()[4..6], [(4, 5.0), (8, 1.0)]);
}

#[test]
fn a_fixed_body_stays_bit_for_bit() {
    let mut learner = point_learner();
    let (body, head) = (values(&learner.model.first), values(&learner.model.head));
    learner
        .fit_phases(&[Phase::new(1, 0.01, Schedule::Cosine).training(Trainable::Head(Freeze::Fixed))])
        .unwrap();
    assert_eq!(values(&learner.model.first), body);
    assert_ne!(values(&learner.model.head), head);
}

#[test]
fn the_rate_finder_leaves_no_trace() {
    let [mut searched, mut plain] = [(); 2].map(|()| point_learner());
    let start = RandomState::current();
    for (learner, searches) in [(&mut searched, true), (&mut plain, false)] {
        start.restore();
        learner.fit(1, 0.01).unwrap();
        if searches {
            assert!((1e-5..0.1).contains(&learner.lr_find().unwrap().valley()));
        }
        learner.fit(1, 0.01).unwrap();
    }
    assert_eq!(values(&searched.model), values(&plain.model));
}

#[test]
fn accumulated_batches_step_as_one_large_batch() {
    let (dataset, model) = (points(48), Linear::new(3, 3));
    // Six small batches make one step of four and, at the epoch's end, one of two.
    let [small, large] = [(8, 4), (32, 1)].map(|(batch_size, batches)| {
        let learner =
            Learner::new(TrainingData::without_validation(dataset.loader(batch_size)), model.clone());
        let mut learner = learner.optimizer(Sgd::new(0.5)).accumulate(NonZero::new(batches).unwrap()).quiet();
        learner.fit(2, 0.5).unwrap();
        learner.model.weight.detach()
    });
    assert!(
        small.all_close(&large, 0.0, 1e-5).unwrap() && !small.all_close(&model.weight, 0.0, 1e-2).unwrap()
    );
}

#[test]
fn multi_label_data_gets_its_own_loss() {
    let points = Tensor::randn(&[128, 3]);
    let dataset = TensorDataset::new(points.clone(), points.greater(0.0)).unwrap();
    let mut learner =
        Learner::new(TrainingData::tensors(&dataset, &dataset, 16), Linear::new(3, 3)).metric(F1).quiet();
    learner.fit_one_cycle(8, 0.3).unwrap();
    assert!(learner.recorder.last("f1").unwrap() > 0.95);
}

#[test]
fn a_forward_pass_and_a_loss_of_ones_own_see_the_extras() {
    let (first, second) = (Tensor::randn(&[128, 2]), Tensor::randn(&[128, 2]));
    let labels = (&first - &second).argmax(1);
    let dataset =
        TensorDataset::from_batch(TensorBatch { extras: vec![second], ..TensorBatch::new(first, labels) })
            .unwrap();
    let mut learner = Learner::new(TrainingData::tensors(&dataset, &dataset, 16), Linear::new(4, 2))
        .forward(|model, batch, mode| {
            model.forward(&Tensor::concatenate([&batch.images, &batch.extras[0]], 1), mode)
        })
        .loss(|outputs: &Tensor, labels: &Tensor| (outputs.softmax(1) - labels.one_hot(2)).square().mean())
        .metric(Accuracy)
        .quiet();
    learner.fit_one_cycle(8, 0.3).unwrap();
    assert!(learner.recorder.last("accuracy").unwrap() > 0.95);
}

#[test]
fn idx_files_become_rows_that_a_loader_maps_and_transforms() {
    let file =
        |name: &str| format!("{}/assets/fashion-mnist/t10k-{name}-ubyte.gz", env!("CARGO_MANIFEST_DIR"));
    let rows = TensorDataset::idx(file("images-idx3"), file("labels-idx1")).unwrap();
    let images = rows.map(|rows| rows.reshape(&[Tensor::INFER, 1, 28, 28]));
    let loader = images.loader(600).transform(|batch| TensorBatch { images: -batch.images, ..batch });
    let batches: Vec<TensorBatch> = loader.epoch(0).map(Result::unwrap).collect();

    assert_eq!((loader.label_kind().classes, batches[1].images.shape()), (10, &[400, 1, 28, 28][..]));
    assert_eq!([batches[0].images.min().item(), batches[0].images.max().item()], [Ok(-1.0), Ok(0.0)]);
    assert_eq!(batches[0].labels.to_integers().unwrap()[..4], [9, 2, 1, 1]);
    assert_eq!(loader.shuffled().epoch(0).count(), 1);
}

#[test]
fn features_are_what_the_body_gives_for_every_item() {
    let (dataset, body) = (points(21), point_learner().model.first);
    let features = TensorDataset::features(&body, &dataset.loader(8)).unwrap();
    let all = Vec::from_iter(0..21);
    let expected = body.forward(&dataset.select(&all).images, Mode::Eval);
    assert!(features.select(&all).images.all_close(&expected, 1e-5, 1e-6).unwrap());
    assert_eq!(features.select(&all).labels.to_vec(), dataset.select(&all).labels.to_vec());
}

#[test]
fn test_time_augmentation_differs_only_with_augmentation() {
    for (augment, differs) in [(Augment::none(), false), (Augment::pad_crop(2), true)] {
        let learner = image_learner(tinted_block().augment(augment).load().unwrap());
        let (blend, plain) = (learner.tta().unwrap(), learner.validate().unwrap().predictions);
        assert_eq!(blend != plain, differs);
        assert_close(blend.probabilities(0).iter().sum::<f32>().into(), 1.0, 1e-5);
    }
}

#[test]
fn a_loss_that_explodes_stops_the_fit_and_the_weights_cannot_be_saved() {
    let mut learner = image_learner(tinted_block().load().unwrap()).optimizer(Sgd::new(0.0));
    assert!(matches!(learner.fit(3, 1e38), Err(Error::Diverged { epoch: 1, .. })));
    assert_refused(learner.classifier(), "NaN or infinity");
}

#[test]
fn mistakes_are_named_before_anything_is_learned() {
    let data = || point_learner().data;
    assert_refused(Learner::new(data(), Linear::new(3, 1000)).quiet().fit(1, 0.1), "a head with 3 outputs");
    assert_refused(point_learner().fit(1, [0.1, 0.2]), "2 learning rates for 3 parameter groups");
    [0.0, -1.0, f64::NAN]
        .into_iter()
        .for_each(|rate| assert_refused(point_learner().fit(1, rate), "positive"));
    let singles = TrainingData::without_validation(points(9).loader(1));
    assert_refused(Learner::new(singles, point_learner().model).fit(1, 0.1), "batch size of 2");
    assert_refused(point_learner().classifier(), "DataBlock");
    assert_refused(TensorDataset::new(Tensor::zeros(&[4, 2]), Tensor::arange(5)), "number of items");
    assert_refused(TensorDataset::new(Tensor::zeros(&[4, 2]), Tensor::zeros(&[4])), "does not hold labels");
}

#[test]
fn the_summary_names_all_that_trains_the_model() {
    let summary = point_learner().callback(MixUp::default()).summary().unwrap();
    assert!(summary.contains("16 × 3"), "{summary}");
    assert!(
        summary.ends_with("Optimizer: AdamW\nLoss: CrossEntropy\nMetrics: accuracy\nCallbacks: MixUp"),
        "{summary}"
    );
}
