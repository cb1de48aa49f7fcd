//! Batch and layer normalisation.
//!
//! Both are reductions and element-wise maths, which the planner fuses. Only their gradient is
//! written out, since the one that the rules would derive makes several more passes.

use crate::{Tensor, no_grad};

/// What a batch norm remembers of the data, one value for each channel.
#[derive(Clone, Debug)]
pub struct RunningStatistics {
    /// The moving average of the batches' means.
    pub mean: Tensor,
    /// The moving average of the batches' unbiased variances.
    pub variance: Tensor,
}

impl Tensor {
    /// Normalises each channel (axis 1) by this batch's statistics, then scales and shifts it.
    ///
    /// Also returns `running`, moved by `momentum` towards the batch. The plan that computes the
    /// norm computes those too, so they never hold on to an old batch.
    #[track_caller]
    pub fn batch_norm_train(
        &self,
        weight: &Self,
        bias: &Self,
        running: &RunningStatistics,
        momentum: f32,
        epsilon: f32,
    ) -> (Self, RunningStatistics) {
        let count = (self.elements() / self.size(1)) as f32;
        assert!(
            count > 1.0,
            "batch norm of {:?}: training needs more than one value a channel",
            self.shape()
        );
        let axes: Vec<_> = (0..self.rank() as isize).filter(|&axis| axis != 1).collect();
        let (output, [mean, variance]) =
            self.standardize(&axes, &self.per_channel(weight), &self.per_channel(bias), epsilon);
        let moved = |old: &Self, batch: Self, share: f32| {
            let new = batch.reshape(old.shape()) * share + old.detach() * (1.0 - momentum);
            batch.lead(&new);
            new
        };
        let mean = moved(&running.mean, mean, momentum);
        let variance = moved(&running.variance, variance, momentum * count / (count - 1.0));
        (output, RunningStatistics { mean, variance })
    }

    /// Normalises each channel (axis 1) by `running`, then scales and shifts it.
    #[track_caller]
    pub fn batch_norm_eval(
        &self,
        weight: &Self,
        bias: &Self,
        running: &RunningStatistics,
        epsilon: f32,
    ) -> Self {
        let scale = weight / (&running.variance + epsilon).sqrt();
        let shift = bias - &running.mean * &scale;
        self * self.per_channel(&scale) + self.per_channel(&shift)
    }

    /// Shifts and scales to mean 0 and variance 1 over `axes`: a layer norm before its weights.
    #[track_caller]
    pub fn normalize(&self, axes: &[isize], epsilon: f32) -> Self {
        self.standardize(axes, &Self::from(1.0), &Self::from(0.0), epsilon).0
    }

    /// A vector of one value for each channel (axis 1), shaped to broadcast against this tensor.
    #[track_caller]
    pub fn per_channel(&self, values: &Self) -> Self {
        let fits = values.shape() == [self.size(1)];
        assert!(fits, "{:?} does not have one value for each channel of {:?}", values.shape(), self.shape());
        values.along(1, self.rank())
    }

    /// The result, mean and variance. `weight` and `bias` are constant along `axes`.
    #[track_caller]
    fn standardize(&self, axes: &[isize], weight: &Self, bias: &Self, epsilon: f32) -> (Self, [Self; 2]) {
        let input = self.detach();
        // Both are recorded before either is used, so that they share a pass.
        let (sum, variance) = (input.sum_keep(axes), input.variance_keep(axes));
        let count = (input.elements() / sum.elements()) as f32;
        let mean = sum / count;
        let inverse_deviation = 1.0 / (&variance + epsilon).sqrt();
        let scale = &inverse_deviation * weight.detach();
        let output = no_grad(|| {
            let shift = bias - &mean * &scale;
            &input * &scale + shift
        });
        let statistics = [mean.clone(), variance];
        let shapes = [weight, bias].map(|parameter| parameter.shape().to_vec());
        let rule = move |gradient: &Self| {
            let sum = gradient.sum_to(mean.shape());
            let centred_sum = (gradient * (&input - &mean)).sum_to(mean.shape());
            let weight_gradient = centred_sum * &inverse_deviation;
            let step = &scale * (-1.0 / count);
            let slope = &weight_gradient * inverse_deviation * &step;
            let offset = &sum * step - &slope * mean;
            [
                gradient * scale + (input * slope + offset),
                weight_gradient.sum_to(&shapes[0]),
                sum.sum_to(&shapes[1]),
            ]
        };
        (output.with_gradient([self, weight, bias], rule), statistics)
    }
}
