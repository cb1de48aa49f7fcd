//! A trained model on its own.

use tapetum::data::{Channels, Image, Targets};
use tapetum::metrics::Predictions;
use tapetum::prelude::*;
use tapetum::{ConfusionMatrix, Prediction};

use crate::support::{COLOURS, assert_close, assert_refused, image_learner, tinted, tinted_block};

fn trained() -> Learner<nn::Sequential> {
    let mut learner = image_learner(tinted_block().load().unwrap());
    learner.fit_one_cycle(3, 0.02).unwrap();
    learner
}

#[test]
fn a_saved_model_gives_the_learners_probabilities() {
    let (learner, folder) = (trained(), tempfile::tempdir().unwrap());
    let path = folder.path().join(Classifier::FILE_NAME);
    learner.classifier().unwrap().save(&path).unwrap();
    let expected = learner.interpret().unwrap();
    assert_eq!(Accuracy.measure(expected.predictions()), 1.0);

    let bytes = std::fs::read(&path).unwrap();
    for classifier in
        [Classifier::load(folder.path()), Classifier::load(&path), Classifier::from_bytes(&bytes)]
    {
        let classifier = classifier.unwrap();
        assert_eq!(classifier.classes().names(), COLOURS);
        assert_eq!(classifier.evaluate(expected.loader()).unwrap().predictions(), expected.predictions());
    }
}

#[test]
fn a_path_its_bytes_and_its_pixels_predict_the_same_on_any_thread() {
    let (classifier, folder) = (trained().classifier().unwrap(), tempfile::tempdir().unwrap());
    let grey =
        Image::from_pixels((30, 20), Channels::Grey, (0..600).map(|level| level as u8).collect()).unwrap();
    for image in [tinted(&[2], 1000), grey] {
        let path = folder.path().join("image.png");
        image.save_png(&path).unwrap();
        let routes: [&(dyn Fn() -> tapetum::Result<Prediction> + Sync); 3] =
            [&|| classifier.predict(&image), &|| classifier.predict_file(&path), &|| {
                classifier.predict_bytes(&image.to_png())
            }];
        let [pixels, file, bytes] = std::thread::scope(|scope| {
            routes.map(|route| scope.spawn(route)).map(|thread| thread.join().unwrap().unwrap())
        });
        assert_eq!((&file, &bytes), (&pixels, &pixels));
    }
    assert_eq!(classifier.predict(&tinted(&[2], 1000)).unwrap().label, "red");
    assert_eq!(classifier.predict_batch(&[]).unwrap(), []);
}

#[test]
fn a_temperature_softens_the_probabilities_and_is_saved() {
    let (plain, folder) = (trained().classifier().unwrap(), tempfile::tempdir().unwrap());
    plain.clone().with_temperature(2.0).unwrap().save(folder.path().join(Classifier::FILE_NAME)).unwrap();
    let [plain, soft] = [plain, Classifier::load(folder.path()).unwrap()];
    let [before, after] = [&plain, &soft].map(|model| model.predict(&tinted(&[1], 9)).unwrap().probabilities);
    let sum: f32 = before.iter().map(|probability| probability.sqrt()).sum();
    for (before, after) in before.iter().zip(after) {
        assert_close(after.into(), (before.sqrt() / sum).into(), 1e-4);
    }
    for temperature in [0.0, -1.0, f32::NAN, f32::INFINITY] {
        assert_refused(plain.clone().with_temperature(temperature), "temperature");
    }
}

#[test]
fn data_that_is_numbered_or_prepared_in_another_way_is_not_scored() {
    let classifier = trained().classifier().unwrap();
    for block in [tinted_block().classes(["red", "green", "blue"]), tinted_block().resize(Resize::Pad)] {
        assert_refused(classifier.evaluate(&block.load().unwrap().train), "not the model's");
    }
}

#[test]
fn mistakes_come_worst_first_and_agree_with_the_matrix() {
    let interpretation = image_learner(tinted_block().load().unwrap()).interpret().unwrap();
    let (mistakes, matrix) = (interpretation.mistakes(), interpretation.confusion_matrix());
    assert!(mistakes.len() > 1 && mistakes.is_sorted_by(|first, second| first.loss >= second.loss));
    assert_eq!(matrix.most_confused().iter().map(|pair| pair.2).sum::<usize>(), mistakes.len());
    for mistake in mistakes {
        assert_eq!(mistake.actual, interpretation.loader().item(mistake.index).labels());
        assert_ne!(mistake.actual, mistake.predicted);
    }
}

#[test]
fn the_matrix_has_actual_classes_in_its_rows() {
    let probabilities = vec![0.6, 0.1, 0.3, 0.0, 0.2, 0.8];
    let single = Predictions::new(probabilities, Targets::Single(vec![0, 1]), 3).unwrap();
    let matrix = ConfusionMatrix::new(&single, &COLOURS);
    assert_eq!(matrix.counts, [[1, 0, 0], [0, 0, 1], [0, 0, 0]]);
    assert_eq!(matrix.most_confused(), [("green", "red", 1)]);

    let multiple = Predictions::new(vec![0.9, 0.1, 0.9], Targets::Multiple(vec![1, 1, 0]), 3).unwrap();
    assert_eq!(ConfusionMatrix::new(&multiple, &COLOURS), matrix);
}

/// The file is `trained()` at temperature 1.5, as version 1 of the format wrote it. Never write it again: it stands
/// for every model that users have saved. `scripts/classifier_answers.py` gives the probabilities, from PyTorch.
#[test]
fn a_file_of_version_1_opens_and_gives_its_answers() {
    let classifier = Classifier::from_bytes(include_bytes!("../fixtures/classifier-v1.safetensors")).unwrap();
    assert_eq!(classifier.classes().names(), COLOURS);
    let pixels = (0..12 * 12 * 3).map(|index| (index * 7 % 251) as u8).collect();
    let image = Image::from_pixels(12, Channels::Rgb, pixels).unwrap();
    let found = Device::reference().scope(|| classifier.predict(&image)).unwrap();
    for (&found, expected) in found.probabilities.iter().zip([0.931_999, 0.043_881_4, 0.024_119_7]) {
        assert_close(found.into(), expected, 1e-4);
    }
    for (class, colour) in COLOURS.iter().enumerate() {
        assert_eq!(classifier.predict(&tinted(&[class], 500).resize((40, 30))).unwrap().label, *colour);
    }
}
