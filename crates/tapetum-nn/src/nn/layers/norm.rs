//! Batch and layer normalisation.

use std::cell::Cell;

use tapetum_tensor::{RunningStatistics, Tensor, no_grad};

use crate::nn::{Init, Mode, Module, Parameter, Statistic};

thread_local! {
    /// Stands in for every norm's momentum.
    static SHARE: Cell<Option<f32>> = const { Cell::new(None) };
}

/// Runs a training-mode `forward` without gradients, in which each [`BatchNorm`] that is not frozen
/// averages the batch evenly with the `earlier` ones. With none, it forgets what it had.
pub fn measure_norms<R>(earlier: usize, forward: impl FnOnce() -> R) -> R {
    struct Restore(Option<f32>);

    impl Drop for Restore {
        fn drop(&mut self) {
            SHARE.set(self.0);
        }
    }

    let _restore = Restore(SHARE.replace(Some(1.0 / (earlier + 1) as f32)));
    no_grad(forward)
}

/// Normalises each channel (axis 1) of images or of feature vectors: PyTorch's `BatchNorm2d` and
/// `BatchNorm1d` in one.
#[derive(Clone, Debug, Module)]
#[module(settings = Self::channels)]
pub struct BatchNorm {
    /// The scale of each channel.
    pub weight: Parameter,
    /// The shift of each channel.
    pub bias: Parameter,
    /// The moving average of the batches' means.
    pub running_mean: Statistic,
    /// The moving average of the batches' unbiased variances.
    #[module(rename = "running_var")]
    pub running_variance: Statistic,
    /// The share of each batch in the moving averages.
    pub momentum: f32,
    /// Added to the variance.
    pub epsilon: f32,
}

impl BatchNorm {
    /// Scale 1, shift 0, momentum 0.1 and ε 1e-5.
    #[track_caller]
    pub fn new(channels: usize) -> Self {
        let LayerNorm { weight, bias, epsilon, .. } = LayerNorm::new(channels);
        Self {
            weight,
            bias,
            running_mean: Statistic::new(Tensor::zeros(&[channels])),
            running_variance: Statistic::new(Tensor::ones(&[channels])),
            momentum: 0.1,
            epsilon,
        }
    }

    /// With fastai's initial shift of 1e-3.
    #[track_caller]
    pub(crate) fn fastai(channels: usize) -> Self {
        let mut norm = Self::new(channels);
        norm.bias.initialize(Init::Constant(1e-3));
        norm
    }

    /// Sets the share of each batch in the moving averages.
    pub fn momentum(self, momentum: f32) -> Self {
        Self { momentum, ..self }
    }

    /// Sets what is added to the variance.
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self { epsilon, ..self }
    }

    /// The number of channels.
    pub fn channels(&self) -> usize {
        self.weight.elements()
    }
}

impl Module for BatchNorm {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        let running =
            RunningStatistics { mean: self.running_mean.get(), variance: self.running_variance.get() };
        if mode == Mode::Eval || self.running_mean.is_frozen() {
            return input.batch_norm_eval(&self.weight, &self.bias, &running, self.epsilon);
        }
        let momentum = SHARE.get().unwrap_or(self.momentum);
        let (output, running) =
            input.batch_norm_train(&self.weight, &self.bias, &running, momentum, self.epsilon);
        self.running_mean.set(&running.mean);
        self.running_variance.set(&running.variance);
        output
    }
}

/// Normalises each position over its features, which are the last axis unless told otherwise.
#[derive(Clone, Debug, Module)]
#[module(settings = Self::features)]
pub struct LayerNorm {
    /// The scale of each feature.
    pub weight: Parameter,
    /// The shift of each feature.
    pub bias: Parameter,
    /// Added to the variance.
    pub epsilon: f32,
    over_channels: bool,
}

impl LayerNorm {
    /// Scale 1, shift 0 and ε 1e-5.
    #[track_caller]
    pub fn new(features: usize) -> Self {
        Self {
            weight: Parameter::norm(Tensor::ones(&[features])),
            bias: Parameter::norm(Tensor::zeros(&[features])),
            epsilon: 1e-5,
            over_channels: false,
        }
    }

    /// Normalises over axis 1, the channels of an image, as timm's `LayerNorm2d` does.
    pub fn over_channels(self) -> Self {
        Self { over_channels: true, ..self }
    }

    /// Sets what is added to the variance.
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self { epsilon, ..self }
    }

    /// The number of features.
    pub fn features(&self) -> usize {
        self.weight.elements()
    }
}

impl Module for LayerNorm {
    #[track_caller]
    fn forward(&self, input: &Tensor, _: Mode) -> Tensor {
        if self.over_channels {
            let normalized = input.normalize(&[1], self.epsilon);
            return normalized * input.per_channel(&self.weight) + input.per_channel(&self.bias);
        }
        let features = self.features();
        assert!(
            input.size(-1) == features,
            "layer norm of {:?}: it takes {features} features",
            input.shape()
        );
        input.normalize(&[-1], self.epsilon) * &self.weight + &self.bias
    }
}
