//! Shapes, strides and the order of elements in memory.

use smallvec::{SmallVec, smallvec};

/// Sizes, strides or axes: one number for each dimension.
pub type Shape = SmallVec<[usize; 4]>;

/// The shape that both broadcast to under NumPy's rules, if there is one.
pub fn broadcast(left: &[usize], right: &[usize]) -> Option<Shape> {
    let (long, short) = if left.len() >= right.len() { (left, right) } else { (right, left) };
    let mut shape = Shape::from_slice(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        match (*size, other) {
            (1, _) => *size = other,
            (_, 1) => {}
            _ if *size == other => {}
            _ => return None,
        }
    }
    Some(shape)
}

/// The axes from the slowest to the fastest in memory: channels last for four dimensions, and
/// row-major for any other number.
pub fn memory_order(rank: usize) -> Shape {
    if rank == 4 { smallvec![0, 2, 3, 1] } else { (0..rank).collect() }
}

/// The strides of a value stored densely in [`memory_order`].
pub fn dense_strides(shape: &[usize]) -> Shape {
    strides_in_order(shape, &memory_order(shape.len()))
}

/// The strides of a value stored with its last axis fastest.
pub fn row_major_strides(shape: &[usize]) -> Shape {
    strides_in_order(shape, &(0..shape.len()).collect::<Shape>())
}

fn strides_in_order(shape: &[usize], order: &[usize]) -> Shape {
    let mut strides: Shape = smallvec![0; shape.len()];
    let mut stride = 1;
    for &axis in order.iter().rev() {
        strides[axis] = stride;
        stride *= shape[axis];
    }
    strides
}

/// The strides that read a value of `shape` as if it were broadcast to `rank` dimensions.
pub fn broadcast_strides(shape: &[usize], strides: &[usize], rank: usize) -> Shape {
    let own = shape.iter().zip(strides).map(|(&size, &stride)| if size == 1 { 0 } else { stride });
    std::iter::repeat_n(0, rank - shape.len()).chain(own).collect()
}

/// Where element number `index`, counted in row-major order, lies under `strides`.
pub fn offset(mut index: usize, shape: &[usize], strides: &[usize]) -> usize {
    let mut offset = 0;
    for (size, stride) in shape.iter().zip(strides).rev() {
        offset += index % size * stride;
        index /= size;
    }
    offset
}

/// The number of elements before `axis`, along it, and after it.
pub fn split_at_axis(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}
