use tapetum_graph::{Binary, DataType, Graph, Reduction, Signature, Window};

use super::*;
use crate::driver::Stream;

const WORKSPACE: usize = 1000;

struct Idle;

impl Routine for Idle {
    fn workspace_bytes(&self) -> usize {
        WORKSPACE
    }

    unsafe fn enqueue(&self, _: [u64; 3], _: u64, _: Stream) -> Result<(), Error> {
        unreachable!("lowering launches nothing")
    }
}

fn input(graph: &mut Graph, shape: &[usize]) -> usize {
    graph.push(Operation::Input(Signature { shape: shape.into(), data_type: DataType::Float }), &[]).unwrap()
}

/// A convolution with its statistics and both gradients, and an update of its weights.
fn layer(batch: usize, channels: usize) -> Graph {
    let (mut graph, window, groups) = (Graph::default(), Window::new(3).padding(1), 1);
    let image = input(&mut graph, &[batch, channels, 30, 30]);
    let weights = input(&mut graph, &[channels, channels, 3, 3]);
    let mut push = |operation, inputs: &[usize]| graph.push(operation, inputs).unwrap();
    let output = push(Operation::Convolution { window, groups }, &[image, weights]);
    let axes = [0, 2, 3][..].into();
    let variance = push(Operation::Reduce { reduction: Reduction::Variance, axes }, &[output]);
    let gradient = push(Operation::ConvolutionWeightGradient { window, groups }, &[image, output]);
    let back = push(Operation::TransposedConvolution { window, groups, size: [30, 30] }, &[output, weights]);
    let updated = push(Operation::Binary(Binary::Subtract), &[weights, gradient]);
    graph.outputs = vec![variance, back, updated];
    graph
}

fn lowered(graph: &Graph, precision: Precision, with_libraries: bool) -> (Lowered, Vec<Request>) {
    let (plan, mut requests) = (Plan::new(graph, &[Storage::F32; 2], precision).unwrap(), Vec::new());
    let mut choose = |request: &Request| {
        requests.push(request.clone());
        Ok(with_libraries.then(|| Arc::new(Idle) as Arc<dyn Routine>))
    };
    (lower(&plan, 0, precision, &mut choose).unwrap(), requests)
}

fn count(lowered: &Lowered, name: &str) -> usize {
    lowered.launches.iter().filter(|launch| launch.name.starts_with(name)).count()
}

#[test]
fn weights_are_rounded_once_and_their_gradient_is_never_widened() {
    let (lowered, requests) = lowered(&layer(4, 16), Precision::Mixed, true);
    assert!(requests.len() == 3 && requests.iter().all(|request| request.inputs == Storage::Bf16));
    assert_eq!(count(&lowered, "copy [16, 16, 3, 3]"), 1);
}

#[test]
fn f32_asks_for_nothing_narrower() {
    let (lowered, requests) = lowered(&layer(4, 16), Precision::F32, true);
    assert!(requests.iter().all(|request| (request.inputs, request.result) == (Storage::F32, Storage::F32)));
    assert!(lowered.layout.slots.iter().all(|slot| slot.storage == Storage::F32));
}

#[test]
fn a_library_works_on_aligned_parts_of_the_arena_that_do_not_overlap() {
    for (precision, channels) in [(Precision::Mixed, 3), (Precision::Mixed, 16), (Precision::F32, 5)] {
        let (lowered, requests) = lowered(&layer(3, channels), precision, true);
        let calls = lowered.launches.iter().filter_map(|launch| match launch.work {
            Work::Library { operands, workspace, .. } => Some((operands, workspace)),
            Work::Kernel(_) => None,
        });
        assert_eq!(calls.clone().count(), 3);
        for ((operands, workspace), request) in calls.zip(requests) {
            let Problem::Convolution(convolution) = request.problem else { panic!("{request:?}") };
            let bytes = |operand: usize| {
                convolution.shapes[operand].iter().product::<usize>() * request.inputs.bytes()
            };
            let mut parts: Vec<_> = operands.into_iter().zip(convolution.operands().map(bytes)).collect();
            parts.extend([
                (0, 8 * lowered.layout.scalar_entry(0)),
                (workspace, WORKSPACE),
                (lowered.layout.bytes, 0),
            ]);
            parts.sort_unstable();
            assert!(parts.windows(2).all(|pair| pair[0].0 + pair[0].1 <= pair[1].0), "{parts:?}");
            assert!(parts.iter().all(|part| part.0 % ALIGNMENT == 0) && parts[5].0 == lowered.layout.bytes);
        }
    }
}

#[test]
fn without_a_library_the_kernels_are_generated() {
    let (lowered, _) = lowered(&layer(4, 16), Precision::Mixed, false);
    assert_eq!((count(&lowered, "transposed convolution (generated)"), count(&lowered, "copy")), (1, 0));
}

#[test]
fn other_sizes_need_no_other_kernels() {
    let texts = |graph: Graph| -> Vec<_> {
        let launches = lowered(&graph, Precision::Mixed, true).0.launches.into_iter();
        launches
            .filter_map(
                |launch| if let Work::Kernel(kernel) = launch.work { Some(kernel.text) } else { None },
            )
            .collect()
    };
    assert_eq!(texts(layer(64, 64)), texts(layer(13, 256)));
}

#[test]
fn logits_stay_in_f32_and_large_products_do_not() {
    for (rows, expected) in [(64, Storage::F32), (12_608, Storage::Bf16)] {
        let mut graph = Graph::default();
        let sides = [input(&mut graph, &[rows, 2048]), input(&mut graph, &[2048, 1000])];
        graph.outputs = vec![graph.push(Operation::MatrixProduct, &sides).unwrap()];
        let request = &lowered(&graph, Precision::Mixed, true).1[0];
        assert_eq!((request.inputs, request.result), (expected, Storage::F32));
    }
}

#[test]
fn activations_reach_the_right_side_of_a_product_without_being_widened() {
    let mut graph = Graph::default();
    let sides = [input(&mut graph, &[2, 8, 8]), input(&mut graph, &[8, 8])];
    let tokens = graph.push(Operation::MatrixProduct, &sides).unwrap();
    graph.outputs = vec![graph.push(Operation::MatrixProduct, &[tokens, tokens]).unwrap()];
    let (lowered, _) = lowered(&graph, Precision::Mixed, true);
    assert!(lowered.layout.slots.iter().all(|slot| !slot.start.is_fixed() || slot.storage == Storage::Bf16));
}
