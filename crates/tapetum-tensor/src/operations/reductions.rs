//! Sums, means and extremes. Each comes over all elements, over some axes, and keeping those axes.

use tapetum_graph::{DataType, Operation, Reduction, Shape};

use crate::Tensor;

macro_rules! over_all_and_axes {
    ($($what:literal: $all:ident, $axes:ident, $keep:ident;)*) => {$(
        #[doc = concat!("The ", $what, " of all elements.")]
        pub fn $all(&self) -> Self {
            self.$axes(&Vec::from_iter(0..self.rank() as isize))
        }

        #[doc = concat!("The ", $what, " over `axes`, which are removed.")]
        #[track_caller]
        pub fn $axes(&self, axes: &[isize]) -> Self {
            let removed = self.axes(axes);
            let kept = (0..self.rank()).filter(|axis| !removed.contains(axis)).map(|axis| self.shape()[axis]);
            self.$keep(axes).reshape(&kept.collect::<Shape>())
        }
    )*};
}

impl Tensor {
    over_all_and_axes! {
        "sum": sum, sum_axes, sum_keep;
        "mean": mean, mean_axes, mean_keep;
        "largest": max, max_axes, max_keep;
        "smallest": min, min_axes, min_keep;
        "population variance": variance, variance_axes, variance_keep;
    }

    /// The sum over `axes`, which stay with size 1.
    #[track_caller]
    pub fn sum_keep(&self, axes: &[isize]) -> Self {
        self.reduce(Reduction::Sum, self.axes(axes))
    }

    /// The mean over `axes`, which stay with size 1.
    #[track_caller]
    pub fn mean_keep(&self, axes: &[isize]) -> Self {
        let sum = self.sum_keep(axes);
        &sum / (self.elements() / sum.elements()) as f32
    }

    /// The largest over `axes`, which stay with size 1.
    #[track_caller]
    pub fn max_keep(&self, axes: &[isize]) -> Self {
        self.reduce(Reduction::Max, self.axes(axes))
    }

    /// The smallest over `axes`, which stay with size 1.
    #[track_caller]
    pub fn min_keep(&self, axes: &[isize]) -> Self {
        (-(-self).max_keep(axes)).cast(self.data_type())
    }

    /// The population variance (divided by `n`, not `n - 1`) over `axes`, which stay with size 1.
    #[track_caller]
    pub fn variance_keep(&self, axes: &[isize]) -> Self {
        self.reduce(Reduction::Variance, self.axes(axes))
    }

    /// The position of the first largest element along `axis`, which is removed. NaN is largest.
    #[track_caller]
    pub fn argmax(&self, axis: isize) -> Self {
        let (values, size) = (self.detach(), self.size(axis));
        let wins = values.equal(values.max_keep(&[axis])).maximum(values.not_equal(&values));
        let positions = Self::arange(size).along(self.axis(axis), self.rank());
        wins.select(positions, size as f32).min_axes(&[axis]).cast(DataType::Integer)
    }

    /// The position of the first smallest element along `axis`, which is removed.
    #[track_caller]
    pub fn argmin(&self, axis: isize) -> Self {
        (-self).argmax(axis)
    }

    /// Sums over the axes that broadcasting `shape` to this tensor's would add or stretch.
    pub(crate) fn sum_to(&self, shape: &[usize]) -> Self {
        let added = self.rank() - shape.len();
        let target = |axis: usize| axis.checked_sub(added).map_or(1, |axis| shape[axis]);
        let axes: Shape = (0..self.rank()).filter(|&axis| self.shape()[axis] != target(axis)).collect();
        if axes.is_empty() { self.reshape(shape) } else { self.reduce(Reduction::Sum, axes).reshape(shape) }
    }

    #[track_caller]
    fn reduce(&self, reduction: Reduction, mut axes: Shape) -> Self {
        axes.sort_unstable();
        Self::apply(Operation::Reduce { reduction, axes }, &[self])
    }
}
