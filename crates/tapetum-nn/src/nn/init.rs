//! Initial values for weights.

use tapetum_tensor::Tensor;

/// A way to draw a weight of shape `[outputs, inputs, kernel...]`. Its fan-in is inputs × kernel,
/// and its fan-out is outputs × kernel. [`set_seed`](tapetum_tensor::set_seed) decides the draws.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Init {
    /// One value everywhere.
    Constant(f32),
    /// Uniform within plus and minus this bound.
    Uniform(f32),
    /// Normal with mean 0 and this deviation.
    Normal(f32),
    /// Uniform within ±1/√fan-in: PyTorch's default for convolutions and linear layers.
    PyTorch,
    /// Uniform with variance 2/fan-in, which keeps the scale of activations through a ReLU.
    KaimingUniform,
    /// Normal with variance 2/fan-in.
    KaimingNormal,
    /// Normal with variance 2/fan-out, as in torchvision's ResNet.
    KaimingNormalFanOut,
    /// Uniform with variance 2/(fan-in + fan-out).
    XavierUniform,
    /// Normal with variance 2/(fan-in + fan-out).
    XavierNormal,
}

impl Init {
    /// How transformers and ConvNeXt start their weights.
    pub(crate) const TRANSFORMER: Self = Self::Normal(0.02);

    /// Records the draw. Like any tensor it is computed when first needed, so a weight that a
    /// pretrained one replaces costs nothing.
    #[track_caller]
    pub fn tensor(self, shape: &[usize]) -> Tensor {
        let kernel: usize = shape.iter().skip(2).product();
        let [fan_out, fan_in] = [0, 1].map(|axis| (shape.get(axis).unwrap_or(&1) * kernel) as f32);
        let simpler = match self {
            Self::Constant(value) => return Tensor::full(shape, value),
            Self::Uniform(bound) => return Tensor::rand(shape) * (2.0 * bound) - bound,
            Self::Normal(deviation) => return Tensor::randn(shape) * deviation,
            Self::PyTorch => Self::Uniform((1.0 / fan_in).sqrt()),
            Self::KaimingUniform => Self::Uniform((6.0 / fan_in).sqrt()),
            Self::KaimingNormal => Self::Normal((2.0 / fan_in).sqrt()),
            Self::KaimingNormalFanOut => Self::Normal((2.0 / fan_out).sqrt()),
            Self::XavierUniform => Self::Uniform((6.0 / (fan_in + fan_out)).sqrt()),
            Self::XavierNormal => Self::Normal((2.0 / (fan_in + fan_out)).sqrt()),
        };
        simpler.tensor(shape)
    }

    /// PyTorch's default for the bias that goes with a weight of `shape`.
    pub(crate) fn bias_for(shape: &[usize]) -> Self {
        Self::Uniform((shape[1..].iter().product::<usize>() as f32).sqrt().recip())
    }
}
