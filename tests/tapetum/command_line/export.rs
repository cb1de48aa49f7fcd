//! `export`. What the file computes is tested in `onnx`.

use serde_json::json;
use tapetum::Classifier;

use super::Scratch;
use crate::support::COLOURS;

#[test]
fn an_export_replaces_an_earlier_one_and_nothing_else() {
    let scratch = Scratch::trained();
    assert!(scratch.succeed("export run --out model.onnx").stdout.contains("model.onnx"));
    assert_eq!(scratch.json("export run/model.safetensors --out model.onnx")["classes"], json!(COLOURS));
    let expected = Classifier::load(scratch.path("run")).unwrap().to_onnx().unwrap();
    assert!(std::fs::read(scratch.path("model.onnx")).unwrap() == expected);

    scratch.refuse("export run --out run/model.safetensors", "--overwrite");
    scratch.refuse("export run --out data", "not a plain file");
    scratch.refuse("export run --out absent/model.onnx", "absent/model.onnx");
    scratch.refuse("export data --out other.onnx", "no model here");
    scratch.write("notes.onnx", "notes");
    scratch.refuse("export run --out notes.onnx", "--overwrite");
    scratch.succeed("export run --out notes.onnx --overwrite");
}
