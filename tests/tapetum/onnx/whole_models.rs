//! Preprocessing, and the built-in architectures.

use tapetum::data::{Channels, Preprocess};
use tapetum::models::Architecture;
use tapetum::nn::{Flatten, measure_norms};
use tapetum::prelude::*;
use tapetum::{CpuOptions, Precision};

use super::{Case, ROUNDING, classifier, compare, disturbed, noise};

/// The two resamplers round differently. This is what one level of 255 can do to a sigmoid of -1 to 1.
const ONE_LEVEL: f32 = 0.25 * 2.0 / 255.0 + ROUNDING;

#[test]
#[ignore = "needs Python with onnx and onnxruntime"]
fn images_of_any_size_are_prepared_as_ours_are() {
    let sizes = [(14, 9), (31, 20), (20, 31), (14, 40), (5, 4), (1, 2), (150, 2), (3, 120), (97, 64)];
    let mut cases = Vec::new();
    for resize in [Resize::Crop, Resize::Pad, Resize::Squish] {
        for channels in [Channels::Rgb, Channels::Grey] {
            let preprocess =
                Preprocess { resize, channels, background: [250, 120, 10], ..Preprocess::new((14, 9)) };
            cases.push(Case {
                name: format!("{resize} {channels:?}"),
                classifier: classifier(&Flatten, preprocess, true),
                batches: sizes
                    .into_iter()
                    .zip([2, 1, 3].repeat(3))
                    .map(|(size, count)| noise(count, size))
                    .collect(),
                tolerance: ONE_LEVEL,
            });
        }
    }
    compare(&cases, &Device::reference());
}

#[test]
#[ignore = "needs Python with onnx and onnxruntime"]
fn each_family_of_architectures_agrees_and_has_no_norm_left_as_maths() {
    const SIDE: usize = 112;
    let case = |name: &str| {
        let model = disturbed(Architecture::named(name).unwrap().untrained(3, 5));
        // With statistics that do not fit, the image would fade out on its way through.
        measure_norms(0, || model.forward(&(Tensor::rand(&[4, 3, SIDE, SIDE]) * 2.0 - 1.0), Mode::Train));
        let classifier = classifier(&model, Preprocess::new(SIDE), false).with_temperature(1.7).unwrap();
        let answers = classifier.predict_batch(&noise(2, SIDE)).unwrap();
        assert!((answers[0].confidence - answers[1].confidence).abs() > 10.0 * ROUNDING, "{name} is blind");
        let batches = vec![noise(1, SIDE), noise(2, SIDE)];
        Case { name: name.into(), classifier, batches, tolerance: ROUNDING }
    };
    let cases =
        ["resnet18", "convnext_atto", "vit_tiny", "dinov2_small", "efficientnet_b0", "mobilenetv3_small_100"]
            .map(case);
    let exact = Device::cpu(CpuOptions { precision: Precision::F32, ..CpuOptions::default() }).unwrap();
    for (case, operators) in cases.iter().zip(compare(&cases, &exact)) {
        let spelled_out = ["Sqrt", "Exp", "ReduceSum", "Min", "Where"];
        assert!(
            !operators.iter().any(|name| spelled_out.contains(&name.as_str())),
            "{}: {operators:?}",
            case.name
        );
    }
}
