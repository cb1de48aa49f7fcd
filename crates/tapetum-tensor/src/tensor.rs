//! The tensor handle, and the ways to make one.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use tapetum_graph::{Buffer, DataType, Error, HostData, LARGEST_INTEGER, Operation, Shape, Signature};

use crate::Device;
use crate::autograd::History;
use crate::lazy::{self, Node, Pending, State};

/// An immutable array of numbers. Cloning one copies a handle, not the elements.
///
/// Shapes follow PyTorch: images are `[batch, channels, height, width]`, arithmetic broadcasts, and
/// a negative axis counts from the end. Arithmetic on any type gives floats. Operations panic at
/// the caller's line when shapes do not fit, and reads return a `Result`.
#[derive(Clone)]
pub struct Tensor {
    pub(crate) node: Arc<Node>,
    pub(crate) history: Option<Arc<History>>,
}

impl Tensor {
    /// Floats, given in row-major order.
    #[track_caller]
    pub fn new(values: &[f32], shape: &[usize]) -> Self {
        Self::upload(HostData::F32(values), values.len(), DataType::Float).reshape(shape)
    }

    /// Bytes, given in row-major order. Pixels laid out `[batch, height, width, channels]` become
    /// images with `permute(&[0, 3, 1, 2])`, which moves nothing.
    #[track_caller]
    pub fn from_bytes(values: &[u8], shape: &[usize]) -> Self {
        Self::upload(HostData::U8(values), values.len(), DataType::Byte).reshape(shape)
    }

    /// Labels or indices, given in row-major order.
    ///
    /// # Panics
    /// If one lies outside ±16,777,216, the range of integer tensors.
    #[track_caller]
    pub fn from_integers<T: Copy + TryInto<i32>>(values: &[T], shape: &[usize]) -> Self {
        let exact = |value: &i32| (-LARGEST_INTEGER..=LARGEST_INTEGER).contains(value);
        let floats: Option<Vec<f32>> =
            values.iter().map(|&value| Some(value.try_into().ok().filter(exact)? as f32)).collect();
        let floats = floats.expect("integer tensors hold values up to ±16,777,216");
        Self::upload(HostData::F32(&floats), values.len(), DataType::Integer).reshape(shape)
    }

    /// The integers from 0 up to, but without, `end`.
    #[track_caller]
    pub fn arange(end: usize) -> Self {
        Self::from_integers(&Vec::from_iter(0..end), &[end])
    }

    /// One value everywhere.
    #[track_caller]
    pub fn full(shape: &[usize], value: f32) -> Self {
        Self::from(value).expand(shape)
    }

    /// All zeros.
    #[track_caller]
    pub fn zeros(shape: &[usize]) -> Self {
        Self::full(shape, 0.0)
    }

    /// All ones.
    #[track_caller]
    pub fn ones(shape: &[usize]) -> Self {
        Self::full(shape, 1.0)
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.node.signature.shape
    }

    /// The size of one axis.
    #[track_caller]
    pub fn size(&self, axis: isize) -> usize {
        self.shape()[self.axis(axis)]
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.node.signature.elements()
    }

    /// The type of the elements.
    pub fn data_type(&self) -> DataType {
        self.node.signature.data_type
    }

    /// A number that this value shares only with its clones, [detached](Self::detach) or not.
    pub fn id(&self) -> u64 {
        self.node.id
    }

    /// Whether it is recorded work that has not run yet.
    pub fn is_pending(&self) -> bool {
        matches!(*self.node.state(), State::Pending(_))
    }

    /// Computes tensors in one plan without reading them, and frees the work that led to them.
    /// A running sum that is evaluated after each batch stays one value, not a growing graph.
    pub fn evaluate<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Result<(), Error> {
        lazy::evaluate(&tensors.into_iter().map(|tensor| &tensor.node).collect::<Vec<_>>())
    }

    /// Has the plan that computes this tensor compute `follower` too, if it is still alive then.
    pub(crate) fn lead(&self, follower: &Self) {
        let device = follower.node.device();
        if let State::Pending(pending) = &mut *self.node.state()
            && device.as_ref() == Some(&pending.device)
        {
            pending.followers.push(Arc::downgrade(&follower.node));
        }
    }

    pub(crate) fn from_node(node: Arc<Node>) -> Self {
        Self { node, history: None }
    }

    #[track_caller]
    pub(crate) fn from_buffer(buffer: Arc<dyn Buffer>, signature: Signature) -> Self {
        Self::from_node(Node::new(signature, State::Ready(buffer)))
    }

    fn upload(data: HostData, elements: usize, data_type: DataType) -> Self {
        assert!(elements > 0, "a tensor needs at least one element");
        match Device::current().backend().upload(data) {
            Ok(buffer) => Self::from_buffer(buffer, Signature { shape: smallvec![elements], data_type }),
            Err(error) => panic!("{error}"),
        }
    }

    /// Records an operation with its gradient rule.
    pub(crate) fn try_apply(operation: Operation, inputs: &[&Self]) -> Result<Self, String> {
        let signatures: SmallVec<[_; 3]> = inputs.iter().map(|input| &input.node.signature).collect();
        let signature = operation.signature(&signatures)?;
        let tracked =
            signature.data_type == DataType::Float && inputs.iter().any(|input| input.records_gradient());
        let rule = tracked.then(|| operation.clone());
        let nodes = inputs.iter().map(|input| input.node.clone()).collect();
        let pending = Pending { operation, inputs: nodes, device: Device::current(), followers: Vec::new() };
        let result = Self::from_node(Node::new(signature, State::Pending(pending)));
        Ok(match rule {
            Some(operation) => result.with_rule_of(&operation, inputs),
            None => result,
        })
    }

    #[track_caller]
    pub(crate) fn apply(operation: Operation, inputs: &[&Self]) -> Self {
        match Self::try_apply(operation, inputs) {
            Ok(result) => result,
            Err(message) => panic!("{message}"),
        }
    }

    /// Resolves an axis that may count from the end.
    #[track_caller]
    pub(crate) fn axis(&self, axis: isize) -> usize {
        let resolved = if axis < 0 { axis + self.rank() as isize } else { axis };
        assert!((0..self.rank() as isize).contains(&resolved), "shape {:?} has no axis {axis}", self.shape());
        resolved as usize
    }

    #[track_caller]
    pub(crate) fn axes(&self, axes: &[isize]) -> Shape {
        // A loop, since a closure would hide the caller's line from the panic.
        let mut resolved = Shape::new();
        for &axis in axes {
            resolved.push(self.axis(axis));
        }
        resolved
    }
}

/// A number is an input of the plan, not a part of it, so a changing rate never replans.
impl From<f32> for Tensor {
    fn from(value: f32) -> Self {
        let signature = Signature { shape: Shape::new(), data_type: DataType::Float };
        Self::from_node(Node::new(signature, State::Scalar(value)))
    }
}

impl From<f64> for Tensor {
    fn from(value: f64) -> Self {
        Self::from(value as f32)
    }
}

impl From<&Tensor> for Tensor {
    fn from(tensor: &Tensor) -> Self {
        tensor.clone()
    }
}
