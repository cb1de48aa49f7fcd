//! Convolutions and pools over `[batch, channels, height, width]`.

use tapetum_graph::{Operation, Window};

use crate::Tensor;

impl Tensor {
    /// Convolves with `weight`, which is `[outputs, channels / groups, height, width]`.
    #[track_caller]
    pub fn conv2d(&self, weight: &Self, window: Window, groups: usize) -> Self {
        Self::apply(Operation::Convolution { window, groups }, &[self, weight])
    }

    /// The transposed convolution with `weight`, which is `[channels, outputs / groups, height,
    /// width]`. `output_padding` picks among the sizes that a strided window maps to this one.
    #[track_caller]
    pub fn conv_transpose2d(
        &self,
        weight: &Self,
        window: Window,
        groups: usize,
        output_padding: [usize; 2],
    ) -> Self {
        let image = self.image_size();
        let size = [0, 1].map(|axis| {
            let reach =
                window.kernel[axis].saturating_sub(1) * window.dilation[axis] + 1 + output_padding[axis];
            ((image[axis] - 1) * window.stride[axis] + reach).saturating_sub(2 * window.padding[axis])
        });
        Self::apply(Operation::TransposedConvolution { window, groups, size }, &[self, weight])
    }

    /// The largest value in each window.
    #[track_caller]
    pub fn max_pool2d(&self, window: Window) -> Self {
        Self::apply(Operation::MaxPool(window), &[self])
    }

    /// The mean of each window. Padding counts as zeros, as it does by default in PyTorch.
    #[track_caller]
    pub fn avg_pool2d(&self, window: Window) -> Self {
        let channels = self.size(1);
        let ones = Self::ones(&[channels, 1, window.kernel[0], window.kernel[1]]);
        self.conv2d(&ones, window, channels) / window.taps() as f32
    }

    /// Averages down to `size`, a height and a width, over the same windows as PyTorch.
    #[track_caller]
    pub fn adaptive_avg_pool2d(&self, size: [usize; 2]) -> Self {
        let image = self.image_size();
        if size == [1, 1] {
            return self.mean_keep(&[2, 3]);
        }
        let [rows, columns] = [0, 1].map(|axis| averaging_matrix(image[axis], size[axis]));
        self.matmul(&columns).transpose(2, 3).matmul(&rows).transpose(2, 3)
    }

    #[track_caller]
    fn image_size(&self) -> [usize; 2] {
        match *self.shape() {
            [_, _, height, width] => [height, width],
            _ => panic!("{:?} is not a batch of images: batch, channels, height and width", self.shape()),
        }
    }
}

/// The `[from, to]` matrix whose columns average the windows of an adaptive pool.
fn averaging_matrix(from: usize, to: usize) -> Tensor {
    let mut weights = vec![0.0; from * to];
    for output in 0..to {
        let window = output * from / to..((output + 1) * from).div_ceil(to);
        window.clone().for_each(|input| weights[input * to + output] = 1.0 / window.len() as f32);
    }
    Tensor::new(&weights, &[from, to])
}
