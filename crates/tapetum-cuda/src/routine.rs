//! What is asked of cuDNN and cuBLASLt, in terms that need neither.

use tapetum_graph::plan::{Call, View};
use tapetum_graph::{Error, Operation, Storage, Window};

use crate::driver::Stream;

/// The bytes that every operand of a library is aligned to. Tensor cores need no more.
pub const ALIGNMENT: usize = 16;

/// A library's kernel, chosen for one request.
pub trait Routine: Send + Sync {
    fn workspace_bytes(&self) -> usize;

    /// # Safety
    /// `operands` are the addresses of the two inputs and the result that were requested, and `workspace`
    /// has its stated size. The context is current, and no other thread is using the library's handle.
    unsafe fn enqueue(&self, operands: [u64; 3], workspace: u64, stream: Stream) -> Result<(), Error>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub problem: Problem,
    /// How both inputs are held.
    pub inputs: Storage,
    /// How the result is held.
    pub result: Storage,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    Convolution(Convolution),
    Product(Product),
}

impl Problem {
    /// The multiplications and additions that the plain algorithm needs.
    pub fn flops(&self) -> f64 {
        let sizes = match self {
            Self::Convolution(Convolution { shapes: [_, weights, output], .. }) => {
                [&weights[1..], output].concat()
            }
            Self::Product(product) => vec![product.batch, product.rows, product.depth, product.columns],
        };
        sizes.into_iter().fold(2.0, |flops, size| flops * size as f64)
    }
}

/// Which of a convolution's three tensors is computed from the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unknown {
    Output,
    Image,
    Weights,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Convolution {
    pub unknown: Unknown,
    /// Those of the image, the weights and the output. The number of groups follows from them.
    pub shapes: [[usize; 4]; 3],
    pub window: Window,
}

impl Convolution {
    /// The convolution behind a call whose result has `shape`, if it is one.
    pub fn of(call: &Call, shape: &[usize]) -> Option<Self> {
        let [first, second] = [&call.inputs.first()?.shape[..], &call.inputs.get(1)?.shape];
        let (unknown, shapes, window) = match call.operation {
            Operation::Convolution { window, .. } => (Unknown::Output, [first, second, shape], window),
            Operation::TransposedConvolution { window, .. } => {
                (Unknown::Image, [shape, second, first], window)
            }
            Operation::ConvolutionWeightGradient { window, .. } => {
                (Unknown::Weights, [first, shape, second], window)
            }
            _ => return None,
        };
        Some(Self { unknown, shapes: shapes.map(|shape| shape.try_into().expect("four axes")), window })
    }

    /// Where in `shapes` the call's two inputs and its result are.
    pub fn operands(&self) -> [usize; 3] {
        match self.unknown {
            Unknown::Output => [0, 1, 2],
            Unknown::Image => [2, 1, 0],
            Unknown::Weights => [0, 2, 1],
        }
    }
}

/// `[rows, depth] × [depth, columns]` for each item of a batch. The left side and the result are dense.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Product {
    pub batch: usize,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// Whether the right side's columns are contiguous, and not its rows.
    pub transposed: bool,
    /// The right side's stride from one contiguous line to the next.
    pub leading: usize,
    /// The right side's stride from one item to the next.
    pub batch_stride: usize,
}

impl Product {
    /// Describes a product, unless BLAS cannot read its right side as it lies.
    pub fn of(left: &[usize], right: &View) -> Option<Self> {
        let last = right.shape.len() - 1;
        let (depth, columns) = (right.shape[last - 1], right.shape[last]);
        let (batch, batch_stride) = if last == 2 { (right.shape[0], right.strides[0]) } else { (1, 0) };
        // The leading stride, if `line` is contiguous and the lines along `across` do not overlap.
        let leading = |line: usize, across: usize| {
            let length = right.shape[line];
            let leading = if right.shape[across] == 1 { length } else { right.strides[across] };
            ((length == 1 || right.strides[line] == 1) && leading >= length).then_some(leading)
        };
        let (transposed, leading) = match leading(last, last - 1) {
            Some(leading) => (false, leading),
            None => (true, leading(last - 1, last)?),
        };
        // Against one matrix, a batch is just more rows.
        let rows = left.iter().product::<usize>() / (batch * depth);
        Some(Self { batch, rows, depth, columns, transposed, leading, batch_stride })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn product(left: &[usize], shape: &[usize], strides: &[usize]) -> Option<Product> {
        Product::of(left, &View { slot: 0, offset: 0, shape: shape.into(), strides: strides.into() })
    }

    #[test]
    fn a_linear_layer_is_one_product_with_transposed_weights() {
        let expected = Product {
            batch: 1,
            rows: 14,
            depth: 5,
            columns: 3,
            transposed: true,
            leading: 5,
            batch_stride: 0,
        };
        assert_eq!(product(&[2, 7, 5], &[5, 3], &[1, 5]), Some(expected));
    }

    #[test]
    fn a_slice_of_a_batch_is_read_where_it_lies() {
        let found = product(&[2, 7, 5], &[2, 5, 3], &[100, 9, 1]).unwrap();
        assert_eq!((found.batch, found.rows, found.leading, found.batch_stride), (2, 7, 9, 100));
    }

    #[test]
    fn the_strides_of_single_positions_do_not_count() {
        assert_eq!(product(&[7, 1], &[1, 3], &[0, 1]).unwrap().leading, 3);
        assert_eq!(product(&[7, 5], &[5, 1], &[4, 0]).unwrap().leading, 4);
    }

    #[test]
    fn broadcast_and_scattered_sides_need_a_copy() {
        assert_eq!(product(&[7, 5], &[5, 3], &[0, 1]), None);
        assert_eq!(product(&[7, 5], &[5, 3], &[12, 2]), None);
    }
}
