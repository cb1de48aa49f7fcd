//! Random operations have PyTorch's distributions, though not its numbers.

use tapetum_tensor::{Device, Tensor};

const DRAWS: usize = 40_000;

/// Checks the first four moments about zero, each to four of its standard errors.
fn assert_moments(draw: impl FnOnce() -> Tensor, expected: [f64; 4]) {
    let values = Device::reference().scope(draw).to_vec().unwrap();
    for (power, expected) in (1..).zip(expected) {
        let moment =
            |power| values.iter().map(|&value| f64::from(value).powi(power)).sum::<f64>() / DRAWS as f64;
        let standard_error = ((moment(2 * power) - expected * expected) / DRAWS as f64).sqrt();
        assert!(
            (moment(power) - expected).abs() < 4.0 * standard_error,
            "moment {power} is {}",
            moment(power)
        );
    }
}

#[test]
fn rand_is_uniform() {
    assert_moments(|| Tensor::rand(&[DRAWS]), [1.0 / 2.0, 1.0 / 3.0, 1.0 / 4.0, 1.0 / 5.0]);
}

#[test]
fn randn_is_normal() {
    assert_moments(|| Tensor::randn(&[DRAWS]), [0.0, 1.0, 0.0, 3.0]);
}

#[test]
fn dropout_keeps_the_mean() {
    assert_moments(|| Tensor::ones(&[DRAWS]).dropout(0.75), [1.0, 4.0, 16.0, 64.0]);
}

#[test]
fn the_gradient_of_dropout_has_the_same_mask() {
    Device::reference().scope(|| {
        let ones = Tensor::ones(&[2, 3, 4, 5]).requires_gradient();
        let dropped = ones.dropout(0.5);
        let gradients = dropped.sum().backward();
        assert_eq!(gradients.get(&ones).unwrap().to_vec(), dropped.to_vec());
    });
}
