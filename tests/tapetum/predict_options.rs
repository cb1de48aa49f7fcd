//! What prediction can add to a label, and how it holds up under many files and callers.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tapetum::data::{Channels, Classes, Flip, Image, Preprocess};
use tapetum::nn::{BatchNorm, Flatten, Lambda, Linear};
use tapetum::prelude::*;
use tapetum::{Description, PredictOptions};

use crate::support::{COLOURS, assert_close, assert_refused, image_learner, tinted, tinted_block};

const PLAIN: PredictOptions =
    PredictOptions { top_k: 0, tta: false, threshold: None, embeddings: false, heat_maps: false };

fn description() -> Description {
    Description::new(Classes::new(COLOURS).unwrap(), Preprocess::new(12), Normalization::imagenet())
}

fn untrained() -> Classifier {
    image_learner(tinted_block().load().unwrap()).classifier().unwrap()
}

#[test]
fn the_likeliest_classes_come_in_order_and_the_threshold_decides_who_abstains() {
    let (classifier, image) = (untrained(), tinted(&[1], 3));
    let plain = classifier.predict(&image).unwrap();
    assert!(plain.top.is_empty() && plain.abstained.is_none() && plain.embedding.is_none());
    for (threshold, abstains) in [(plain.confidence, false), (plain.confidence.next_up(), true)] {
        let options = PredictOptions { top_k: 10, threshold: Some(threshold), ..PLAIN };
        let found = classifier.clone().with_options(options).unwrap().predict(&image).unwrap();
        assert_eq!(
            (found.abstained, &found.label, &found.top[0].label),
            (Some(abstains), &plain.label, &plain.label)
        );
        assert!(
            found.top.len() == 3
                && found.top.is_sorted_by(|first, second| first.probability > second.probability)
        );
    }
    assert_refused(classifier.with_options(PredictOptions { threshold: Some(80.0), ..PLAIN }), "from 0 to 1");
}

#[test]
fn an_embedding_is_what_the_last_layer_takes() {
    let (body, head) = (sequential![Flatten, Linear::new(432, 7), BatchNorm::new(7)], Linear::new(7, 3));
    let classifier = Classifier::new(&body.clone().then(head), description()).unwrap();
    let classifier = classifier.with_options(PredictOptions { embeddings: true, ..PLAIN }).unwrap();
    let images = [tinted(&[0], 1), tinted(&[2], 2)];
    for (image, found) in images.iter().zip(classifier.predict_batch(&images).unwrap()) {
        let input = Normalization::imagenet().apply(&Tensor::from_bytes(image.pixels(), &[1, 12, 12, 3]));
        let found = Tensor::new(&found.embedding.unwrap(), &[1, 7]);
        assert!(found.all_close(&body.forward(&input, Mode::Eval), 0.0, 1e-5).unwrap());
    }

    let bare = Classifier::new(&Lambda::new(|images| images.mean_axes(&[2, 3])), description()).unwrap();
    assert_refused(bare.clone().with_options(PredictOptions { embeddings: true, ..PLAIN }), "embeddings");
    assert_refused(bare.with_options(PredictOptions { heat_maps: true, ..PLAIN }), "heat map");
}

#[test]
fn augmentation_mirrors_only_if_training_did() {
    for flip in [Flip::None, Flip::All] {
        let data = tinted_block().augment(Augment::none().flip(flip)).load().unwrap();
        assert_eq!(image_learner(data).classifier().unwrap().description().flip, flip);
    }
    // The first class is for a bright left edge, and the last for a bright right one.
    let edges = Lambda::new(|images| {
        images.mean_axes(&[1, 2]).index_select(1, &Tensor::from_integers(&[0, 2, 11], &[3])) * 9.0
    });
    let row = [255, 255, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    let image = Image::from_pixels(12, Channels::Grey, row.repeat(12)).unwrap();
    for (flip, expected) in [(Flip::None, 1.0), (Flip::Horizontal, 0.5)] {
        let mut description = description();
        description.flip = flip;
        let classifier = Classifier::new(&edges, description).unwrap();
        let classifier = classifier.with_options(PredictOptions { tta: true, ..PLAIN }).unwrap();
        assert_close(classifier.predict(&image).unwrap().probabilities[0].into(), expected, 1e-3);
    }
}

#[test]
fn endless_files_are_read_only_a_few_batches_ahead() {
    let (classifier, taken) = (untrained(), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&taken);
    let files = std::iter::repeat_with(move || {
        PathBuf::from(format!("{}.png", counter.fetch_add(1, Ordering::Relaxed)))
    });
    let last = classifier.predict_files(files, 10).unwrap().nth(99).unwrap().unwrap();
    assert!(last.0.as_os_str() == "99.png" && last.1.is_err());
    assert!(taken.load(Ordering::Relaxed) <= 130);
}

#[test]
fn eight_callers_with_mixed_batches_get_their_own_answers() {
    let (classifier, images) = (untrained(), Vec::from_iter((0..80).map(|seed| tinted(&[seed % 3], seed))));
    let alone = Vec::from_iter(images.iter().map(|image| classifier.predict(image).unwrap()));
    // A fresh model, so that the callers also race to its first use.
    let (shared, images, alone) = (&untrained(), &images, &alone);
    let call = move |caller: usize| {
        for count in [1, 70, 2, 9 + caller] {
            let found = shared.predict_batch(&images[caller..caller + count]).unwrap();
            assert_eq!(found.len(), count);
            for (found, alone) in found.iter().zip(&alone[caller..]) {
                // Mixed precision rounds a large product, and not a small one.
                assert_close(found.confidence.into(), alone.confidence.into(), 1e-2);
            }
        }
    };
    std::thread::scope(|scope| (0..8).for_each(|caller| drop(scope.spawn(move || call(caller)))));
}

#[test]
fn a_second_call_does_no_work_on_the_weights_alone() {
    let weight = Tensor::new(&[0.5, 1.5, 2.5], &[3]);
    let scaled = Lambda::new(move |images| images.mean_axes(&[2, 3]) * (&weight / weight.sum()));
    let weighted = Classifier::new(&scaled, description()).unwrap();
    let weight = Tensor::new(&[1.0 / 9.0, 3.0 / 9.0, 5.0 / 9.0], &[3]);
    let direct =
        Classifier::new(&Lambda::new(move |images| images.mean_axes(&[2, 3]) * &weight), description())
            .unwrap();
    let batch = Tensor::from_bytes(tinted(&[0], 1).pixels(), &[1, 12, 12, 3]);
    let [weighted, direct] = [weighted, direct].map(|classifier| classifier.model().run(&batch).unwrap());
    let nodes = |logits: &Tensor| tapetum::Trace::new(&[logits]).graph.nodes.len();
    assert!(nodes(&weighted) <= nodes(&direct));
    assert!(weighted.all_close(&direct, 1e-5, 0.0).unwrap());
}
