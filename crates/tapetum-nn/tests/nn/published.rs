//! Published weights against timm and transformers.

use tapetum::models::{Architecture, Pretrained};
use tapetum::nn::Mode;
use tapetum_tensor::{Precision, Tensor, no_grad};

use crate::families::index;
use crate::support::{cpu, fixture, photos};

/// Our outputs minus the `expected` ones, which are in `f32`.
fn errors(pretrained: &Pretrained, expected: &Tensor, precision: Precision) -> Tensor {
    cpu(precision).scope(|| {
        let [mean, deviation] =
            [&pretrained.mean, &pretrained.deviation].map(|values| Tensor::new(values, &[3, 1, 1]));
        let images = (photos(224) - mean) / deviation;
        let outputs = no_grad(|| pretrained.original().forward(&images, Mode::Eval));
        Tensor::evaluate([&outputs]).unwrap();
        outputs.slice(1, ..expected.size(1)) - expected
    })
}

#[test]
#[ignore = "needs hub weights"]
fn published_weights_give_upstreams_outputs_in_both_precisions() {
    let mut failed = Vec::new();
    for repository in index().published {
        let (pretrained, expected) =
            (Pretrained::load(&repository).unwrap(), fixture("models").under(&repository));
        let errors = |precision| errors(&pretrained, &expected["outputs"], precision);
        let largest = errors(Precision::F32).abs().max().item().unwrap();
        let mixed = errors(Precision::Mixed).square().mean().sqrt().item().unwrap();
        let theirs = expected["bf16_error"].item().unwrap();
        println!(
            "{repository}: largest in f32 {largest:.1e}; root mean square {mixed:.4}, PyTorch's bf16 {theirs:.4}"
        );
        if !(largest < 1e-3 && mixed < 1.25 * theirs) {
            failed.push(repository.clone());
        }
        // `bench` and `--from-scratch` build the network from its name alone.
        let named = Architecture::named(&repository).unwrap();
        assert_eq!(
            named.listing().unwrap().multiply_adds,
            pretrained.architecture.listing().unwrap().multiply_adds
        );
        assert!(named.default_licence().is_none_or(|licence| pretrained.licence.as_deref() == Some(licence)));
    }
    assert!(failed.is_empty(), "{failed:?}");
}
