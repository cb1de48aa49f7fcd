//! Weights on disk.

use std::fs;

use tapetum::nn::{BatchNorm, Conv2d, Module, Weights, sequential};
use tapetum_tensor::{DataType, Tensor};
use tempfile::tempdir;

use crate::support::{assert_error, bits, fixture_path};

fn assert_is_the_state_dict(file: &str) {
    let mut model = sequential![Conv2d::new(2, 3, 2), BatchNorm::new(3)];
    model.load_weights(&Weights::load(fixture_path(file)).unwrap()).unwrap();
    let weights = model.weights();
    assert_eq!(weights["0.weight"].to_integers().unwrap(), Vec::from_iter(0..24));
    for name in ["0.bias", "1.weight", "1.bias"] {
        assert_eq!(weights[name].to_vec().unwrap(), [0.5, -1.0, 2.0], "{name}");
    }
}

#[test]
fn pytorchs_safetensors_load_in_every_float_width() {
    assert_is_the_state_dict("state.safetensors");
}

#[test]
#[cfg(feature = "pth")]
fn both_formats_of_torch_save_load_unless_they_are_cut() {
    let folder = tempdir().unwrap();
    let cut = folder.path().join("cut.pth");
    assert_error(Weights::load(&cut), &["cut.pth", "check the path"]);
    for file in ["state.pth", "state-legacy.pth"] {
        assert_is_the_state_dict(file);
        let bytes = fs::read(fixture_path(file)).unwrap();
        for length in (0..bytes.len() - 1).step_by(37) {
            fs::write(&cut, &bytes[..length]).unwrap();
            assert_error(Weights::load(&cut), &["cut.pth", "damaged"]);
        }
    }
}

#[test]
fn every_type_and_the_metadata_come_back_exactly() {
    let values = Tensor::new(&[0.0, 255.0, 1e-40, 200.5, f32::INFINITY, -3.0, 1.0, 0.1], &[1, 2, 2, 2]);
    let types = [DataType::Float, DataType::Integer, DataType::Byte, DataType::Bool];
    let mut weights: Weights = types.iter().map(|&to| (format!("{to:?}"), values.cast(to))).collect();
    weights.insert("number".into(), Tensor::from(-0.0));
    let folder = tempdir().unwrap();
    let path = folder.path().join("checkpoint.safetensors");
    fs::write(&path, "the old file").unwrap();
    weights.save_with(&path, &(u64::MAX, 0.1 + 0.2)).unwrap();

    let (loaded, metadata) = Weights::load_with::<(u64, f64)>(&path).unwrap();
    assert_eq!((bits(&loaded), metadata), (bits(&weights), (u64::MAX, 0.1 + 0.2)));
    assert_eq!(types.map(|to| loaded[&format!("{to:?}")].data_type()), types);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    assert_error(Weights::load_with::<String>(&path), &["another purpose"]);
}

#[test]
fn a_path_that_cannot_be_written_is_named_and_nothing_is_left() {
    let (folder, weights) = (tempdir().unwrap(), BatchNorm::new(2).weights());
    let taken = folder.path().join("taken");
    fs::create_dir(&taken).unwrap();
    assert_error(weights.save(&taken), &["taken"]);
    assert_error(weights.save(folder.path().join("absent/weights")), &["absent"]);
    assert_error(weights.save(folder.path().join("weights.pth")), &["use `.safetensors`"]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
