//! Every public operation, forward and backward, against PyTorch in float64.
//!
//! `scripts/make_tensor_fixtures.py` writes `operations.jsonl`.

mod cases;
mod random;

use serde::Deserialize;
use tapetum_tensor::{CpuOptions, DataType, Device, Precision, Tensor};

#[derive(Deserialize)]
struct Case {
    name: String,
    inputs: Vec<Array>,
    output: Array,
    /// Absent if the output has no gradient.
    output_gradient: Option<Array>,
    gradients: Vec<Option<Array>>,
}

#[derive(Deserialize)]
struct Array {
    #[serde(rename = "type")]
    data_type: DataType,
    shape: Vec<usize>,
    values: String,
}

impl Array {
    fn values(&self) -> Vec<f32> {
        self.values.split(' ').map(|value| value.parse().unwrap()).collect()
    }

    fn tensor(&self) -> Tensor {
        Tensor::new(&self.values(), &self.shape).cast(self.data_type)
    }

    /// How `actual` differs by more than `tolerance` times one plus the value, if it does.
    fn difference(&self, actual: &Tensor, tolerance: f32) -> Option<String> {
        if (actual.shape(), actual.data_type()) != (&self.shape[..], self.data_type) {
            return Some(format!("{actual:?} should be {:?} of {:?}", self.data_type, self.shape));
        }
        let agree = |ours: f32, theirs: f32| match theirs.is_finite() {
            true => (ours - theirs).abs() <= tolerance * (1.0 + theirs.abs()),
            false => ours == theirs || ours.is_nan() && theirs.is_nan(),
        };
        let mut pairs = actual.to_vec().unwrap().into_iter().zip(self.values()).enumerate();
        let (position, (ours, theirs)) = pairs.find(|&(_, (ours, theirs))| !agree(ours, theirs))?;
        Some(format!("element {position} is {ours} and should be {theirs}"))
    }
}

impl Case {
    fn check(&self, tolerance: f32) -> Result<(), String> {
        let leaf = |input: &Array| match input.data_type {
            DataType::Float => input.tensor().requires_gradient(),
            _ => input.tensor(),
        };
        let inputs: Vec<_> = self.inputs.iter().map(leaf).collect();
        let output = cases::run(&self.name, &inputs);
        let compare = |what: &str, expected: &Array, actual| match expected.difference(actual, tolerance) {
            Some(difference) => Err(format!("{}, {what}: {difference}", self.name)),
            None => Ok(()),
        };
        compare("output", &self.output, &output)?;
        let upstream = self.output_gradient.as_ref().map_or(Tensor::from(1.0), Array::tensor);
        let gradients = (&output * upstream).sum().backward();
        for (position, (input, expected)) in inputs.iter().zip(&self.gradients).enumerate() {
            match (gradients.get(input), expected) {
                (Some(actual), Some(expected)) => compare(&format!("gradient {position}"), expected, actual)?,
                (None, None) => {}
                _ => return Err(format!("{}: only one side has gradient {position}", self.name)),
            }
        }
        Ok(())
    }
}

fn check_all(device: &Device, tolerance: f32) {
    let cases =
        include_str!("operations.jsonl").lines().map(|line| serde_json::from_str::<Case>(line).unwrap());
    let results: Vec<_> = cases.map(|case| device.scope(|| case.check(tolerance))).collect();
    assert!(!results.is_empty());
    let failures: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn the_reference_interpreter_agrees_with_pytorch() {
    // Two roundings to `f32`: scalars such as 1/√2 on the way in, and the result on the way out.
    check_all(&Device::reference(), 2.0 * f32::EPSILON);
}

#[test]
fn the_processor_agrees_with_pytorch_in_f32() {
    check_all(&Device::cpu(CpuOptions { precision: Precision::F32, ..CpuOptions::default() }).unwrap(), 1e-5);
}
