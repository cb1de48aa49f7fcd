//! Losses against PyTorch's.

use tapetum::nn::{BinaryCrossEntropy, CrossEntropy, binary_cross_entropy, cross_entropy};
use tapetum_tensor::{Device, Error, Tensor};

use crate::support::{assert_close, fixture};

#[test]
fn losses_and_their_gradients_are_pytorchs() {
    Device::reference().scope(|| {
        let fixture = fixture("losses");
        let (logits, labels, shares) =
            (&fixture["logits"].requires_gradient(), &fixture["labels"], &fixture["shares"]);
        let weights = [0.5, 2.0, 1.25];
        let weighted = CrossEntropy::new().class_weights(&weights);
        let both = weighted.clone().label_smoothing(0.1);
        let losses = [
            ("plain", cross_entropy(logits, labels)),
            ("smoothed", CrossEntropy::new().label_smoothing(0.1).loss(logits, labels)),
            ("weighted", weighted.loss(logits, labels)),
            ("both", both.loss(logits, labels)),
            ("soft", cross_entropy(logits, shares)),
            ("soft_both", both.loss(logits, shares)),
            ("per_item", weighted.per_item(logits, labels)),
            ("binary", binary_cross_entropy(logits, shares)),
            (
                "binary_weighted",
                BinaryCrossEntropy::new().positive_weights(&weights).loss(logits, &shares.greater(0.3)),
            ),
        ];
        for (name, loss) in losses {
            let (expected, gradients) = (fixture.under(name), loss.sum().backward());
            assert_close(name, &loss, &expected["loss"], 1e-6);
            assert_close(name, gradients.get(logits).unwrap(), &expected["gradient"], 1e-6);
        }
    });
}

#[test]
fn a_masked_class_gives_no_nan() {
    let logits = Tensor::new(&[0.0, f32::NEG_INFINITY, 0.0], &[1, 3]).requires_gradient();
    let loss = cross_entropy(&logits, &Tensor::from_bytes(&[2], &[1]));
    assert_close(
        "gradient",
        loss.backward().get(&logits).unwrap(),
        &Tensor::new(&[0.5, 0.0, -0.5], &[1, 3]),
        1e-6,
    );
    assert_close("loss", &loss, &Tensor::from(2f32.ln()), 1e-6);
}

#[test]
fn a_nan_logit_of_any_class_comes_through() {
    let logits = Tensor::new(&[0.0, f32::NAN], &[1, 2]);
    assert!(cross_entropy(&logits, &Tensor::from_integers(&[0], &[1])).item().unwrap().is_nan());
}

#[test]
fn a_label_that_is_no_class_is_an_error() {
    for index in [-1, 3] {
        let loss = cross_entropy(&Tensor::zeros(&[2, 3]), &Tensor::from_integers(&[0, index], &[2]));
        assert_eq!(loss.item(), Err(Error::IndexOutOfRange { index, size: 3 }));
    }
}

#[test]
#[should_panic(expected = "cross-entropy of [4, 3] and Tensor([1], Integer)")]
fn labels_do_not_broadcast_over_the_batch() {
    cross_entropy(&Tensor::zeros(&[4, 3]), &Tensor::from_integers(&[0], &[1]));
}
