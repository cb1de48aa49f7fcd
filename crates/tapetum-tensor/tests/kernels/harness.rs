//! Seeded inputs, the devices at hand, and the comparison.

use std::sync::LazyLock;

use tapetum_tensor::graph::random;
use tapetum_tensor::{CpuOptions, Device, InstructionSet, Precision, Tensor, Window};

/// A seeded source of test cases.
pub struct Dice {
    seed: u64,
    draws: u64,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { seed: random::bits(seed, 0), draws: 0 }
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.draws += 1;
        (random::bits(self.seed, self.draws) % end as u64) as usize
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Values between -1 and 1 that `bf16` holds exactly, so that storing them loses nothing.
    pub fn array(&mut self, shape: &[usize]) -> Array {
        let mut value =
            || f32::from_bits((self.below(1 << 20) as f32 / (1 << 19) as f32 - 1.0).to_bits() & 0xffff_0000);
        Array { values: (0..shape.iter().product()).map(|_| value()).collect(), shape: shape.to_vec() }
    }
}

#[derive(Clone)]
pub struct Array {
    pub values: Vec<f32>,
    pub shape: Vec<usize>,
}

impl Array {
    pub fn tensor(&self) -> Tensor {
        Tensor::new(&self.values, &self.shape)
    }

    pub fn map(mut self, change: impl Fn(usize, f32) -> f32) -> Self {
        self.values.iter_mut().enumerate().for_each(|(index, value)| *value = change(index, *value));
        self
    }
}

pub fn cpu(set: InstructionSet, precision: Precision, threads: usize) -> Device {
    Device::cpu(CpuOptions { threads: Some(threads), precision, max_instruction_set: Some(set) }).unwrap()
}

/// Both precisions on each instruction set that the processor has.
pub static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
    let available = InstructionSet::available();
    for set in [InstructionSet::Avx2, InstructionSet::Avx512, InstructionSet::Avx512Bf16] {
        if !available.contains(&set) {
            // Not `eprintln!`, whose output the test runner hides.
            std::io::Write::write_all(
                &mut std::io::stderr(),
                format!("skipped: this processor lacks {set}\n").as_bytes(),
            )
            .unwrap();
        }
    }
    let threads = |precision| if precision == Precision::F32 { 1 } else { 2 };
    let both =
        |set| [Precision::F32, Precision::Mixed].map(|precision| cpu(set, precision, threads(precision)));
    available.into_iter().flat_map(both).collect()
});

/// The same images, which mixed precision then stores in 16 bits, as it does their gradient.
pub fn narrow(images: &Tensor) -> Tensor {
    images.avg_pool2d(Window::new(1))
}

/// A function's result, and the gradient of a seeded mix of its elements for each input.
pub fn results(device: &Device, inputs: &[Array], function: &dyn Fn(&[Tensor]) -> Tensor) -> Vec<Vec<f32>> {
    device.scope(|| {
        tapetum_tensor::set_seed(1);
        let inputs: Vec<_> = inputs.iter().map(|input| input.tensor().requires_gradient()).collect();
        let output = function(&inputs);
        let gradients = (&output * Dice::new(0).array(output.shape()).tensor()).sum().backward();
        let all: Vec<_> =
            [&output].into_iter().chain(inputs.iter().filter_map(|input| gradients.get(input))).collect();
        Tensor::evaluate(all.iter().copied()).unwrap();
        all.iter().map(|tensor| tensor.to_vec().unwrap()).collect()
    })
}

/// The Euclidean norm of the difference over that of `expected`; NaN if either has one.
pub fn relative_error(actual: &[f32], expected: &[f32]) -> f64 {
    let norm = |values: &mut dyn Iterator<Item = f64>| values.map(|value| value * value).sum::<f64>().sqrt();
    let difference = norm(&mut actual.iter().zip(expected).map(|(&a, &b)| f64::from(a) - f64::from(b)));
    if difference == 0.0 { 0.0 } else { difference / norm(&mut expected.iter().map(|&value| value.into())) }
}

/// Checks a function and its gradients on every device. No element may be further from the
/// reference than the tolerance times the largest of its result, or than the tolerance itself.
#[track_caller]
pub fn check(case: &str, inputs: &[Array], function: impl Fn(&[Tensor]) -> Tensor) {
    let expected = results(&Device::reference(), inputs, &function);
    let poison: Vec<_> = inputs.iter().map(|input| input.clone().map(|_, _| f32::NAN)).collect();
    for device in DEVICES.iter() {
        // Whatever a kernel then forgets to write, or reads by mistake, is NaN.
        results(device, &poison, &function);
        // Half a unit of `bf16` is 2⁻⁸, and a result can be rounded along with both operands.
        let tolerance = if device.precision() == Precision::F32 { 2e-5 } else { 1.2e-2 };
        for (index, (actual, expected)) in
            results(device, inputs, &function).iter().zip(&expected).enumerate()
        {
            assert_eq!(actual.len(), expected.len());
            let bound = tolerance * expected.iter().fold(1f32, |largest, value| largest.max(value.abs()));
            for (element, (actual, expected)) in actual.iter().zip(expected).enumerate() {
                let close = (actual - expected).abs() <= bound;
                assert!(
                    close,
                    "{case} on {device}: result {index}, element {element} is {actual}, not {expected}"
                );
            }
        }
    }
}
