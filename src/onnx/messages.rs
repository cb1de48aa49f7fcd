//! ONNX's messages. Each number is that of a field in `onnx.proto`, which the argument beside it is named after.

use crate::protobuf::Message;

/// The first operator set whose `Resize` can filter as it shrinks, as our own resampler does.
const OPERATOR_SET: i64 = 18;

/// The version of the file format that goes with that set.
const IR_VERSION: i64 = 8;

/// `TensorProto.DataType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Element {
    Float = 1,
    Byte = 2,
    Integer = 7,
    Bool = 9,
}

pub(super) enum Attribute {
    Float(f32),
    Integer(i64),
    Text(&'static str),
    Integers(Vec<i64>),
}

impl Attribute {
    pub fn size(size: usize) -> Self {
        Self::Integer(size as i64)
    }

    pub fn sizes(sizes: &[usize]) -> Self {
        Self::Integers(signed(sizes))
    }

    fn named(&self, name: &str) -> Message {
        let message = Message::default().bytes(1, name);
        let (message, attribute_type) = match self {
            Self::Float(value) => (message.float(2, *value), 1),
            Self::Integer(value) => (message.integer(3, *value), 2),
            Self::Text(value) => (message.bytes(4, value), 3),
            Self::Integers(values) => (message.integers(8, values), 7),
        };
        message.integer(20, attribute_type)
    }
}

/// The length of an axis: a number, or a name for one that the caller chooses.
#[derive(Clone, Copy)]
pub(super) enum Dimension {
    Fixed(usize),
    Free(&'static str),
}

pub(super) fn signed(sizes: &[usize]) -> Vec<i64> {
    sizes.iter().map(|&size| size as i64).collect()
}

pub(super) fn tensor(name: &str, data_type: Element, dims: &[usize], raw_data: &[u8]) -> Message {
    Message::default()
        .integers(1, &signed(dims))
        .integer(2, data_type as i64)
        .bytes(8, name)
        .bytes(9, raw_data)
}

/// A node that is named after its first output.
pub(super) fn node(
    op_type: &str,
    input: &[&str],
    output: &[&str],
    attribute: &[(&str, Attribute)],
) -> Message {
    let attribute = attribute.iter().map(|(name, value)| value.named(name));
    Message::default().each(1, input).each(2, output).bytes(3, output[0]).bytes(4, op_type).each(5, attribute)
}

pub(super) fn value_info(name: &str, elem_type: Element, shape: &[Dimension]) -> Message {
    let dim = shape.iter().map(|dimension| match *dimension {
        Dimension::Fixed(dim_value) => Message::default().integer(1, dim_value as i64),
        Dimension::Free(dim_param) => Message::default().bytes(2, dim_param),
    });
    let tensor_type =
        Message::default().integer(1, elem_type as i64).bytes(2, Message::default().each(1, dim));
    Message::default().bytes(1, name).bytes(2, Message::default().bytes(1, tensor_type))
}

/// `GraphProto`.
#[derive(Default)]
pub(super) struct Graph {
    pub node: Vec<Message>,
    pub initializer: Vec<Message>,
    pub input: Vec<Message>,
    pub output: Vec<Message>,
    pub value_info: Vec<Message>,
}

/// How every file that we write starts: the format's version and the producer's name. It has no line break.
pub(super) fn header() -> Message {
    Message::default().integer(1, IR_VERSION).bytes(2, env!("CARGO_PKG_NAME"))
}

pub(super) fn model(graph: Graph, metadata_props: &[(&str, String)]) -> Message {
    let Graph { node, initializer, input, output, value_info } = graph;
    let (name, producer_version) = ("classifier", env!("CARGO_PKG_VERSION"));
    let graph = Message::default().each(1, node).bytes(2, name).each(5, initializer);
    let graph = graph.each(11, input).each(12, output).each(13, value_info);
    // The empty domain is that of ONNX's own operators.
    let opset_import = Message::default().bytes(1, "").integer(2, OPERATOR_SET);
    let metadata_props =
        metadata_props.iter().map(|(key, value)| Message::default().bytes(1, key).bytes(2, value));
    header().bytes(3, producer_version).bytes(7, graph).bytes(8, opset_import).each(14, metadata_props)
}
