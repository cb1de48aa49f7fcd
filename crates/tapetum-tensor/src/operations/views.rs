//! Operations that rearrange or pick elements.

use std::ops::{Bound, RangeBounds};

use smallvec::smallvec;
use tapetum_graph::{Operation, Shape};

use crate::Tensor;

impl Tensor {
    /// Stands for the one size that [`reshape`](Self::reshape) should work out, as PyTorch's `-1`.
    pub const INFER: usize = usize::MAX;

    /// The same elements, in row-major order, under another shape.
    #[track_caller]
    pub fn reshape(&self, shape: &[usize]) -> Self {
        let mut shape = Shape::from_slice(shape);
        if let Some(unknown) = shape.iter().position(|&size| size == Self::INFER) {
            shape[unknown] = 1;
            shape[unknown] = shape.iter().fold(self.elements(), |left, &size| left / size.max(1)).max(1);
        }
        if *shape == *self.shape() { self.clone() } else { Self::apply(Operation::Reshape(shape), &[self]) }
    }

    /// Joins `axis` and all after it into one.
    #[track_caller]
    pub fn flatten(&self, axis: isize) -> Self {
        self.reshape(&[&self.shape()[..self.axis(axis)], &[Self::INFER]].concat())
    }

    /// Inserts an axis of size 1, which becomes number `axis`.
    #[track_caller]
    pub fn unsqueeze(&self, axis: isize) -> Self {
        let position = if axis < 0 { axis + self.rank() as isize + 1 } else { axis } as usize;
        assert!(position <= self.rank(), "shape {:?} has no place for a new axis {axis}", self.shape());
        self.reshape(&[&self.shape()[..position], &[1], &self.shape()[position..]].concat())
    }

    /// Removes an axis of size 1.
    #[track_caller]
    pub fn squeeze(&self, axis: isize) -> Self {
        let mut shape = Shape::from_slice(self.shape());
        shape.remove(self.axis(axis));
        self.reshape(&shape)
    }

    /// Broadcasts to `shape`.
    #[track_caller]
    pub fn expand(&self, shape: &[usize]) -> Self {
        if shape == self.shape() {
            self.clone()
        } else {
            Self::apply(Operation::Expand(shape.into()), &[self])
        }
    }

    /// Reorders the axes: axis `i` of the result is `axes[i]` of this tensor.
    #[track_caller]
    pub fn permute(&self, axes: &[isize]) -> Self {
        Self::apply(Operation::Permute(self.axes(axes)), &[self])
    }

    /// Swaps two axes.
    #[track_caller]
    pub fn transpose(&self, first: isize, second: isize) -> Self {
        let mut axes: Shape = (0..self.rank()).collect();
        axes.swap(self.axis(first), self.axis(second));
        Self::apply(Operation::Permute(axes), &[self])
    }

    /// A range of positions along `axis`.
    #[track_caller]
    pub fn slice(&self, axis: isize, range: impl RangeBounds<usize>) -> Self {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end + 1,
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.size(axis),
        };
        Self::apply(
            Operation::Slice { axis: self.axis(axis), start, length: end.saturating_sub(start) },
            &[self],
        )
    }

    /// One item of the first axis, which is removed.
    #[track_caller]
    pub fn get(&self, index: usize) -> Self {
        self.slice(0, index..=index).squeeze(0)
    }

    /// The positions along `axis` that the integer vector `indices` lists. One that is out of range
    /// is an error when the result is computed.
    #[track_caller]
    pub fn index_select(&self, axis: isize, indices: &Self) -> Self {
        Self::apply(Operation::Gather { axis: self.axis(axis) }, &[self, indices])
    }

    /// Reverses `axis`.
    #[track_caller]
    pub fn flip(&self, axis: isize) -> Self {
        let reversed: Vec<_> = (0..self.size(axis)).rev().collect();
        self.index_select(axis, &Self::from_integers(&reversed, &[reversed.len()]))
    }

    /// Adds an axis of `classes` bools to integer labels, true at each label. One that is out of
    /// range is an error when the result is computed.
    #[track_caller]
    pub fn one_hot(&self, classes: usize) -> Self {
        assert!(
            self.data_type() != crate::DataType::Float,
            "one_hot of {:?}: it takes integer labels, and these are floats, as blended labels are",
            self.shape()
        );
        let all = Self::arange(classes);
        // Looking the labels up is what checks their range.
        let checked = all.index_select(0, &self.reshape(&[Self::INFER]));
        checked.reshape(&[self.shape(), &[1]].concat()).equal(all)
    }

    /// Joins tensors along an axis that they have.
    #[track_caller]
    pub fn concatenate<'a>(tensors: impl IntoIterator<Item = &'a Self>, axis: isize) -> Self {
        let tensors: Vec<_> = tensors.into_iter().collect();
        let axis = tensors.first().expect("there are no tensors to join").axis(axis);
        Self::apply(Operation::Concatenate { axis }, &tensors)
    }

    /// Joins tensors along a new axis.
    #[track_caller]
    pub fn stack<'a>(tensors: impl IntoIterator<Item = &'a Self>, axis: isize) -> Self {
        let mut items = Vec::new();
        for tensor in tensors {
            items.push(tensor.unsqueeze(axis));
        }
        Self::concatenate(&items, axis)
    }

    /// Adds zeros at both ends of `axis`.
    #[track_caller]
    pub fn pad(&self, axis: isize, before: usize, after: usize) -> Self {
        let position = self.axis(axis);
        let zeros = |size| {
            let mut shape = Shape::from_slice(self.shape());
            shape[position] = size;
            (size > 0).then(|| Self::from(0.0).cast(self.data_type()).expand(&shape))
        };
        Self::concatenate([zeros(before), Some(self.clone()), zeros(after)].iter().flatten(), axis)
    }

    /// A vector laid along `axis` of `rank` axes, ready to broadcast.
    pub(crate) fn along(&self, axis: usize, rank: usize) -> Self {
        let mut shape: Shape = smallvec![1; rank];
        shape[axis] = self.elements();
        self.reshape(&shape)
    }
}
