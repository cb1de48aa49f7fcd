//! Calls of the functions in `sources.cuh`.

use tapetum_graph::plan::{Call, View};
use tapetum_graph::shape::dense_strides;
use tapetum_graph::{Operation, Window};

use super::Kernel;
use super::iteration::widest_vector;
use super::writer::Writer;
use crate::layout::Layout;
use crate::routine::Convolution;

const HEADER: &str = include_str!("sources.cuh");

/// The widest vector, up to `most_lanes`, that a call can give.
pub fn lanes(call: &Call, most_lanes: usize) -> usize {
    match call.operation {
        Operation::MaxPool(_) | Operation::MaxPoolGradient(_) => {
            let starts = call.inputs.iter().map(|view| view.offset);
            starts.fold(widest_vector(call.inputs[0].shape[1], most_lanes), |most, start| {
                widest_vector(start, most)
            })
        }
        _ => 1,
    }
}

/// An expression for the vector at `position` of a call's result, which has `shape`.
pub fn expression(call: &Call, shape: &[usize], position: &str, writer: &mut Writer) -> String {
    let inputs = start(call, writer);
    let (first, last) = (&call.inputs[0], &call.inputs[call.inputs.len() - 1]);
    let images = |shape: &[usize], writer: &mut Writer| format!("Images{{{}}}", writer.indices(shape));
    let details = match &call.operation {
        Operation::MaxPool(window) | Operation::MaxPoolGradient(window) => {
            let pooled = call.inputs.get(1).map_or(shape, |gradient| &gradient.shape);
            // Networks have few windows, and with constants the loops unroll.
            let window = self::window(window, |terms| terms.map(|term| term.to_string()).join(", "));
            format!(", {}, {}, {window}", images(&first.shape, writer), images(pooled, writer))
        }
        Operation::Gather { axis } => listed(last, first, *axis, writer),
        Operation::Uniform(_) => String::new(),
        Operation::MatrixProduct => {
            let (sizes, strides) = (&first.shape[first.shape.len() - 2..], &last.strides);
            let batch_stride = if strides.len() == 3 { strides[0] } else { 0 };
            let terms =
                [sizes, &[shape[shape.len() - 1], batch_stride], &strides[strides.len() - 2..]].concat();
            format!(", {}", writer.indices(&terms))
        }
        operation => {
            let Some(convolution) = Convolution::of(call, shape) else {
                unreachable!("{operation:?} is not a source")
            };
            let shapes = convolution.shapes.map(|shape| images(&shape, writer)).join(", ");
            let terms =
                |terms: [usize; 4]| terms.map(|term| format!("(int){}", writer.word(term))).join(", ");
            format!(", Convolution{{{shapes}, {}}}", window(&convolution.window, terms))
        }
    };
    format!("{}({position}, {inputs}{details})", call.operation.name().replace(' ', "_"))
}

/// The kernels that zero `output` and add a `ScatterAdd`'s input into it.
pub fn scatter_add(call: &Call, axis: usize, output: &View, layout: &Layout) -> [Kernel; 2] {
    let elements = output.shape.iter().product();
    let mut writer = Writer::new(layout, 1, elements);
    let body = format!("{}[kept] = 0.0f;\n", writer.start(output));
    let zero = writer.finish_map(elements, &body);

    let mut writer = Writer::new(layout, 1, elements);
    let (inputs, details) = (start(call, &mut writer), listed(&call.inputs[1], output, axis, &mut writer));
    let body = format!("scatter_add(kept, {inputs}{details}, {});\n", writer.start(output));
    [zero, writer.finish_map(elements / output.shape[axis], &body)]
}

/// Includes the functions, and lists a pointer to each input.
fn start(call: &Call, writer: &mut Writer) -> String {
    writer.include(HEADER);
    call.inputs.iter().map(|view| writer.start(view)).collect::<Vec<_>>().join(", ")
}

/// The arguments that say how `indices` pick along `axis` of `whole`.
fn listed(indices: &View, whole: &View, axis: usize, writer: &mut Writer) -> String {
    let sizes = [indices.shape[0], whole.shape[axis], dense_strides(&whole.shape)[axis]];
    format!(", arguments.table, {}", writer.indices(&sizes))
}

fn window(window: &Window, mut list: impl FnMut([usize; 4]) -> String) -> String {
    let terms = [window.kernel, window.stride, window.padding, window.dilation];
    let [rows, columns] = [0, 1].map(|axis| list(terms.map(|pair| pair[axis])));
    format!("Window{{{{{rows}}}, {{{columns}}}}}")
}
