//! Small networks, to be trained from scratch on small images.

use crate::nn::{
    AdaptiveAvgPool2d, BatchNorm, ConcatPool2d, ConvLayer, Flatten, Linear, MaxPool2d, Relu, Residual,
    Sequential, sequential,
};

pub(super) const SMALL_RESNET_FEATURES: usize = 128;
pub(super) const MEDIUM_RESNET_FEATURES: usize = 256;

/// A residual network of six layers for images of about 28 to 64 px, which trains in seconds.
#[track_caller]
pub fn small_resnet(channels: usize, classes: usize) -> Sequential {
    with_classifier(small_resnet_body(channels), SMALL_RESNET_FEATURES, classes)
}

/// A residual network of eight layers for images of about 28 to 64 px. It costs ten times what
/// [`small_resnet`] does, and gets further when it has minutes.
#[track_caller]
pub fn medium_resnet(channels: usize, classes: usize) -> Sequential {
    with_classifier(medium_resnet_body(channels), MEDIUM_RESNET_FEATURES, classes)
}

#[track_caller]
fn with_classifier(body: Sequential, features: usize, classes: usize) -> Sequential {
    let pooled = body.then(ConcatPool2d).then(Flatten);
    pooled.then(BatchNorm::new(2 * features)).then(Linear::new(2 * features, classes))
}

/// Every convolution is 3×3 with stride 1 and a multiple of 64 channels, which runs fastest.
pub(super) fn medium_resnet_body(channels: usize) -> Sequential {
    // Pooling first leaves the norm and the ReLU a quarter of the work.
    let halve = |inputs, outputs| {
        let ConvLayer { convolution, norm, .. } = ConvLayer::new(inputs, outputs, 3);
        sequential![convolution, MaxPool2d::new(2), norm, Relu]
    };
    let residual =
        |width| Residual::new(vec![ConvLayer::new(width, width, 3), ConvLayer::new(width, width, 3)]);
    sequential![
        halve(channels, 64),
        residual(64),
        halve(64, 128),
        residual(128),
        halve(128, MEDIUM_RESNET_FEATURES)
    ]
}

pub(super) fn small_resnet_body(channels: usize) -> Sequential {
    sequential![
        // The pool comes before the ReLU: the same function for a quarter of the ReLU's work.
        ConvLayer { activation: None, ..ConvLayer::new(channels, 32, 3) },
        MaxPool2d::new(2),
        Relu,
        ConvLayer::new(32, 64, 3).stride(2),
        Residual::new(vec![ConvLayer::new(64, 64, 3), ConvLayer::new(64, 64, 3)]),
        ConvLayer::new(64, SMALL_RESNET_FEATURES, 3).stride(2),
    ]
}

/// Builds a plain stack of [`ConvLayer`]s under a global mean pool, as fastai's `simple_cnn` does.
///
/// ```
/// # use tapetum_nn::models::SimpleCnn;
/// # use tapetum_nn::nn::{Mode, Module};
/// # use tapetum_tensor::Tensor;
/// let model = SimpleCnn::new(&[1, 16, 16, 10]).no_bias().build();
/// assert_eq!(model.forward(&Tensor::zeros(&[64, 1, 28, 28]), Mode::Eval).shape(), [64, 10]);
/// assert_eq!(model.parameter_count(), 9 * (16 + 16 * 16 + 16 * 10));
/// ```
#[derive(Clone, Debug)]
pub struct SimpleCnn {
    widths: Vec<usize>,
    kernels: Vec<usize>,
    strides: Vec<usize>,
    batch_norm: bool,
    bias: bool,
}

impl SimpleCnn {
    /// `widths` run from the image's channels to the number of classes. Each layer is a 3×3
    /// convolution of stride 2 with a bias, and a ReLU.
    #[track_caller]
    pub fn new(widths: &[usize]) -> Self {
        assert!(widths.len() > 1, "a network needs its input's width and at least one more, not {widths:?}");
        let layers = widths.len() - 1;
        Self {
            widths: widths.to_vec(),
            kernels: vec![3; layers],
            strides: vec![2; layers],
            batch_norm: false,
            bias: true,
        }
    }

    /// Sets each layer's kernel size.
    #[track_caller]
    pub fn kernels(self, kernels: &[usize]) -> Self {
        Self { kernels: self.one_for_each_layer(kernels), ..self }
    }

    /// Sets each layer's stride.
    #[track_caller]
    pub fn strides(self, strides: &[usize]) -> Self {
        Self { strides: self.one_for_each_layer(strides), ..self }
    }

    /// Puts a batch norm, in place of the bias, after every convolution but the last.
    pub fn batch_norm(self) -> Self {
        Self { batch_norm: true, ..self }
    }

    /// Leaves all biases out.
    pub fn no_bias(self) -> Self {
        Self { bias: false, ..self }
    }

    /// The network, with new random weights.
    pub fn build(&self) -> Sequential {
        let layer = |position: usize| {
            let layer =
                ConvLayer::new(self.widths[position], self.widths[position + 1], self.kernels[position]);
            let layer = layer.stride(self.strides[position]);
            let normalized = self.batch_norm && position + 1 < self.kernels.len();
            let layer = if normalized { layer } else { layer.no_norm() };
            if self.bias { layer } else { layer.no_bias() }
        };
        Sequential::from_iter((0..self.kernels.len()).map(layer))
            .then(AdaptiveAvgPool2d::new(1))
            .then(Flatten)
    }

    #[track_caller]
    fn one_for_each_layer(&self, values: &[usize]) -> Vec<usize> {
        let layers = self.kernels.len();
        assert!(values.len() == layers, "{values:?} does not have one value for each of {layers} layers");
        values.to_vec()
    }
}
