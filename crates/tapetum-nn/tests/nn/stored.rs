//! The model file.

use std::thread;

use tapetum::models::StoredModel;
use tapetum::nn::{Dropout, Linear, Mode, Module, Weights};
use tapetum_tensor::{DataType, Device, Tensor};

use crate::support::{assert_close, assert_error, bits, fixture_path, make_up_weights, noise};
use crate::training::Network;

fn network() -> Network {
    let mut model = Network::default();
    make_up_weights(&mut model);
    model
}

/// From pixels to probabilities, with constants of several types and an infinite scalar.
fn predict(model: &Network, pixels: &Tensor) -> Tensor {
    let images = (pixels.permute(&[0, 3, 1, 2]) / 255.0 - Tensor::new(&[0.4, 0.5, 0.6], &[3, 1, 1])).flip(3);
    let logits = model.forward(&images, Mode::Eval) / 8.0;
    Tensor::from_bytes(&[1, 0, 1], &[3]).equal(1.0).select(logits, f32::NEG_INFINITY).softmax(1)
}

fn pixels(items: usize) -> Tensor {
    let values: Vec<_> = noise(1, items * 8 * 6 * 3).iter().map(|value| (value * 256.0) as u8).collect();
    Tensor::from_bytes(&values, &[items, 8, 6, 3])
}

fn stored(model: &Network) -> StoredModel {
    let stored = StoredModel::trace(model, &[8, 6, 3], DataType::Byte, |pixels| predict(model, pixels));
    stored.unwrap().with_metadata(&["ant", "bee", "cat"]).unwrap()
}

#[test]
fn a_loaded_model_gives_the_same_bits_at_any_batch_size_on_any_thread() {
    let (model, folder) = (network(), tempfile::tempdir().unwrap());
    let path = folder.path().join("model.safetensors");
    stored(&model).save(&path).unwrap();
    let (loaded, model) = (&StoredModel::load(&path).unwrap(), &model);
    thread::scope(|scope| {
        for items in [1, 2, 3, 11, 40] {
            let pixels = pixels(items);
            scope.spawn(move || {
                let expected = tapetum_tensor::no_grad(|| predict(model, &pixels));
                assert_close("output", &loaded.run(&pixels).unwrap(), &expected, 0.0);
            });
        }
    });
    assert_eq!(bits(&loaded.weights()), bits(&model.weights()));
    assert_eq!(bits(&Weights::load(&path).unwrap()), bits(&model.weights()));
    assert!(loaded.to_bytes().unwrap() == stored(model).to_bytes().unwrap());
    assert_error(loaded.run(&pixels(2).float()), &["[8, 6, 3] items of type Byte", "Float"]);
    assert_error(loaded.run(&Tensor::from(1.0)), &["[8, 6, 3]"]);
}

/// The fixture is never written again: every later release must open it.
#[test]
fn a_file_of_format_version_1_opens() {
    Device::reference().scope(|| {
        let loaded = StoredModel::from_bytes(include_bytes!("../fixtures/model-v1.safetensors")).unwrap();
        assert_eq!(loaded.metadata::<Vec<String>>().unwrap(), ["ant", "bee", "cat"]);
        assert_close("output", &loaded.run(&pixels(3)).unwrap(), &predict(&network(), &pixels(3)), 1e-6);
    });
}

#[test]
fn sizes_and_counts_that_follow_the_batch_are_scaled() {
    let model = Linear::new(4, 2);
    let function = |rows: &Tensor| {
        let both = model.forward(&Tensor::concatenate([rows, &-rows], 0), Mode::Eval);
        let second = both.slice(0, rows.size(0)..).pad(0, 1, 0).reshape(&[Tensor::INFER]);
        &second - second.mean() + Tensor::ones(second.shape())
    };
    let stored = StoredModel::trace(&model, &[4], DataType::Float, function).unwrap();
    let stored = StoredModel::from_bytes(&stored.to_bytes().unwrap()).unwrap();
    for rows in [1, 2, 100].map(|items| Tensor::rand(&[items, 4])) {
        assert_close("output", &stored.run(&rows).unwrap(), &function(&rows), 1e-6);
    }
}

#[test]
fn what_would_be_stored_wrongly_is_refused() {
    type Function = fn(&Tensor) -> Tensor;
    let cases: [(Function, _); _] = [
        (|rows| rows.dropout(0.5), "change from call to call"),
        (|rows| rows / (rows.size(0) as f32).sqrt(), "change from call to call"),
        (|rows| rows.matmul(&rows.transpose(0, 1)).flatten(0), "change from call to call"),
        (|rows| rows.flip(0), "change from call to call"),
        (|rows| if rows.size(0) > 32 { rows.relu() } else { rows.abs() }, "change from call to call"),
        (|rows| rows.slice(0, 1..), "batch of one"),
        (|_| Tensor::ones(&[4]), "does not depend on its input"),
    ];
    for (function, message) in cases {
        assert_error(StoredModel::trace(&Dropout::new(0.5), &[4], DataType::Float, function), &[message]);
    }
}

#[test]
fn tracing_in_training_mode_is_refused_and_harms_no_statistic() {
    let model = network();
    let traced =
        StoredModel::trace(&model, &[3, 8, 8], DataType::Float, |images| model.forward(images, Mode::Train));
    assert_error(traced, &["Mode::Eval"]);
    assert_eq!(bits(&model.weights()), bits(&network().weights()));
}

#[test]
fn nodes_are_tagged_with_their_modules() {
    let stored = StoredModel::new(&network(), &[3, 8, 8]).unwrap();
    let graph = stored.graph_for(&Tensor::placeholder(&[2, 3, 8, 8], DataType::Float)).unwrap().graph;
    let modules_of = |name: &str| {
        let nodes = graph.nodes.iter().zip(stored.modules());
        Vec::from_iter(nodes.filter(|(node, _)| node.operation.name() == name).map(|(_, module)| module))
    };
    assert_eq!(modules_of("convolution"), ["stem.0", "first.0", "second.0", "shortcut.0"]);
    assert_eq!(modules_of("relu"), ["stem.1", "first.1", "shortcut.1"]);
    assert_eq!(modules_of("matrix product"), ["fc"]);
}

#[test]
fn foreign_and_newer_files_are_told_apart() {
    assert_error(StoredModel::load(fixture_path("absent")), &["absent", "check the path"]);
    assert_error(StoredModel::load(fixture_path("state.safetensors")), &["state.safetensors", "no graph"]);
    for foreign in [&b""[..], b"version https://git-lfs.github.com/spec/v1", b"\x89PNG\r\n\x1a\n"] {
        assert_error(StoredModel::from_bytes(foreign), &["not a safetensors file"]);
    }
    let mut bytes = stored(&network()).to_bytes().unwrap();
    let version = br#"\"version\":1"#;
    let start = bytes.windows(version.len()).position(|window| window == version).unwrap();
    bytes[start + version.len() - 1] = b'2';
    assert_error(StoredModel::from_bytes(&bytes), &["version 2", "upgrade"]);
}

#[test]
fn cut_or_altered_bytes_never_load_as_another_model() {
    let bytes = stored(&network()).to_bytes().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1500 {
        assert_error(StoredModel::from_bytes(&bytes[..random.usize(..bytes.len())]), &[]);
        let mut altered = bytes.clone();
        altered[random.usize(..bytes.len())] ^=
            if random.bool() { 1 << random.u8(..8) } else { random.u8(1..) };
        match StoredModel::from_bytes(&altered) {
            // The header's padding may become other white space.
            Ok(loaded) => assert!(loaded.to_bytes().unwrap() == bytes),
            failure => assert_error(failure, &[]),
        }
    }
}
