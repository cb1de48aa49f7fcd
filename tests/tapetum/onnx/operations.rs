//! Each operation, and each layer that the exporter recognises, on `[batch, 3, 6, 8]` images.

use tapetum::data::Preprocess;
use tapetum::graph::{Binary, Graph, Operation, Signature};
use tapetum::nn::{BatchNorm, Conv2d, ConvTranspose2d, Flatten, Lambda, LayerNorm, Linear, Relu, Sequential};
use tapetum::prelude::*;
use tapetum::{DataType, Trace, Window};

use super::{Case, ROUNDING, classifier, compare, disturbed, noise};

const SIZE: (usize, usize) = (8, 6);

/// Uneven on purpose, so that swapped axes show.
const WINDOW: Window = Window { kernel: [3, 2], stride: [2, 3], padding: [1, 0], dilation: [1, 2] };

type Function = fn(&Tensor) -> Tensor;

fn case(name: &str, model: Sequential) -> Case {
    let classifier = classifier(&disturbed(model.then(Flatten)), Preprocess::new(SIZE), true);
    Case { name: name.into(), classifier, batches: vec![noise(1, SIZE), noise(5, SIZE)], tolerance: ROUNDING }
}

fn ramp(shape: &[usize]) -> Tensor {
    (Tensor::arange(shape.iter().product()) * 0.7).sin().reshape(shape)
}

/// An operation that only gradients record, and that so has no method.
fn apply(operation: Operation, inputs: &[&Tensor]) -> Tensor {
    let mut graph = Graph::default();
    for input in inputs {
        let signature = Signature { shape: input.shape().into(), data_type: input.data_type() };
        graph.push(Operation::Input(signature), &[]).unwrap();
    }
    graph.outputs = vec![graph.push(operation, &Vec::from_iter(0..inputs.len())).unwrap()];
    let inputs = inputs.iter().map(|&input| input.clone()).collect();
    Trace { graph, inputs, scalars: Vec::new() }.replay().unwrap().remove(0)
}

#[test]
#[ignore = "needs Python with onnx and onnxruntime"]
fn every_operation_agrees() {
    let functions: &[(&str, Function)] = &[
        ("negate", |x| -x),
        ("abs", Tensor::abs),
        ("floor", |x| (x * 2.9).floor()),
        ("sqrt", |x| (x + 1.5).sqrt()),
        ("exp", Tensor::exp),
        ("log", |x| (x + 1.5).log()),
        ("cos", Tensor::cos),
        ("sin", Tensor::sin),
        ("tanh", Tensor::tanh),
        ("sigmoid", Tensor::sigmoid),
        ("erf", Tensor::erf),
        ("relu", Tensor::relu),
        ("arithmetic", |x| (x - x.flip(2)) * x / (x.flip(3) + 3.0)),
        ("power", |x| (x + 1.5).pow(x.flip(1))),
        ("extremes", |x| x.maximum(x.flip(1)).minimum(0.5)),
        ("comparisons", |x| x.less(x.flip(2)) - x.less_equal(x.flip(1)) * 0.5 + x.equal(x.flip(1))),
        ("logic", |x| x.less(0.0).maximum(x.flip(2).less(0.0)).transpose(2, 3).select(1.0, -2.0)),
        ("select by a constant", |x| ramp(&[8]).less(0.0).select(x, x.greater(0.1))),
        ("to integer", |x| {
            (x * 2.9).cast(DataType::Integer).float() + (x * 1e9).cast(DataType::Integer) * 1e-7
        }),
        ("to byte", |x| (x * 400.3).cast(DataType::Byte) * 0.01),
        ("NaN to byte", |x| (x.sqrt() * 3.0).cast(DataType::Byte).float()),
        ("to bool", |x| x.relu().cast(DataType::Bool).float()),
        ("sum", |x| x.sum_keep(&[1, 3])),
        ("max", |x| x.max_keep(&[2]) + x.max_keep(&[2, 3]) + x.min_keep(&[1])),
        ("variance", |x| x.variance_keep(&[1, 2])),
        ("no axes", |x| x.sum_keep(&[]) + x.variance_keep(&[])),
        ("argmax", |x| x.argmax(1).one_hot(3).float()),
        ("over the batch", |x| x - x.mean_keep(&[0, 2])),
        ("batch by batch", |x| {
            let pairs = x.flatten(1).matmul(&x.flatten(1).transpose(0, 1)) * 0.02;
            pairs.unsqueeze(2).squeeze(2).matmul(&x.flatten(1))
        }),
        ("views", |x| {
            x.permute(&[3, 0, 2, 1]).reshape(&[4, Tensor::INFER]).slice(0, 1..3).reshape(&[x.size(0), 72])
        }),
        ("last item", |x| x + x.slice(0, x.size(0) - 1..)),
        ("expand", |x| Tensor::concatenate([&ramp(&[1, 1, 6, 8]).expand(&[x.size(0), 2, 6, 8]), x], 1)),
        ("pad", |x| x.pad(3, 1, 2)),
        ("products", |x| x.matmul(&ramp(&[8, 5])).transpose(2, 3).matmul(x) * 0.2),
        ("convolution", |x| x.conv2d(&ramp(&[6, 1, 3, 2]), WINDOW, 3)),
        ("computed weights", |x| x.conv2d(&x.max_keep(&[0, 2]).slice(3, 0..1), Window::new(1), 1)),
        ("transposed convolution", |x| x.conv_transpose2d(&ramp(&[3, 2, 3, 2]), WINDOW, 3, [1, 2])),
        ("max pool", |x| x.max_pool2d(Window { dilation: [1, 1], ..WINDOW })),
        ("average pools", |x| x.avg_pool2d(Window::new(3).padding(1)).adaptive_avg_pool2d([4, 3])),
        ("log softmax", |x| x.log_softmax(2)),
        ("relu gradient", |x| apply(Operation::Binary(Binary::ReluGradient), &[x, &x.flip(3)])),
        ("scatter", |x| {
            apply(
                Operation::ScatterAdd { axis: 2, size: 4 },
                &[x, &Tensor::from_integers(&[3, 0, 3, 1, 1, 3], &[6])],
            )
        }),
        ("pool gradient", |x| {
            let window = Window::new(3).stride(2).padding(1);
            apply(Operation::MaxPoolGradient(window), &[x, &x.max_pool2d(window).cos()])
        }),
        ("weight gradient", |x| {
            let image = Tensor::concatenate([x, &x.square()], 1);
            let gradient = image.conv2d(&ramp(&[4, 3, 3, 2]), WINDOW, 2) * 0.1;
            let weights = apply(
                Operation::ConvolutionWeightGradient { window: WINDOW, groups: 2 },
                &[&image, &gradient],
            );
            weights.reshape(&[1, 72]).expand(&[x.size(0), 72])
        }),
    ];
    let cases = functions.iter().map(|&(name, function)| case(name, sequential![Lambda::new(function)]));
    compare(&Vec::from_iter(cases), &Device::reference());
}

#[test]
#[ignore = "needs Python with onnx and onnxruntime"]
fn layers_become_single_operators_and_near_misses_stay_right() {
    let lambda = |function: Function| sequential![Lambda::new(function)];
    let convolution = || sequential![Conv2d::new(3, 4, 3)];
    let layers = [
        ("Conv Relu", convolution().then(BatchNorm::new(4)).then(Relu)),
        ("Conv", convolution().then(Lambda::new(|x| (2.0 * x - 0.3) / 1.5))),
        ("Conv Mul", convolution().then(Lambda::new(|x| x * ramp(&[6])))),
        ("Conv Mul Add", convolution().then(Lambda::new(|x| x * 0.5 + x))),
        ("Conv Sub", convolution().then(Lambda::new(|x| 1.0 - x))),
        ("ConvTranspose Add", sequential![ConvTranspose2d::new(3, 2, 2)]),
        ("MatMul Add", sequential![Lambda::new(|x| x.reshape(&[x.size(0), 18, 8])), Linear::new(8, 2)]),
        ("LayerNormalization", sequential![LayerNorm::new(8)]),
        (
            "Transpose LayerNormalization Transpose",
            sequential![LayerNorm::new(3).over_channels().epsilon(0.1)],
        ),
        ("LayerNormalization Mul", lambda(|x| x.normalize(&[2, 3], 0.1) * ramp(&[3, 1, 1]))),
        ("GlobalAveragePool", lambda(|x| x.mean_keep(&[2, 3]))),
        ("ReduceMean", lambda(|x| x.mean_keep(&[1, 3]))),
        ("ReduceSum Div", lambda(|x| x.sum_keep(&[1]) / 4.0)),
        ("Softmax", lambda(|x| x.softmax(1))),
        ("Div Erf Add Mul Mul", lambda(Tensor::gelu)),
        ("Mul HardSigmoid Mul", lambda(|x| (x * 5.0).hard_swish())),
        ("Clip", lambda(|x| x.clamp(-0.2, 0.6))),
    ];
    let cases = Vec::from_iter(layers.iter().map(|(name, model)| case(name, model.clone())));
    for (case, mut operators) in cases.iter().zip(compare(&cases, &Device::reference())) {
        operators.retain(|operator| operator != "Reshape");
        // Normalisation comes before the layer, and the temperature after it.
        assert_eq!(operators.join(" "), format!("Transpose Sub Mul {} Div Sigmoid", case.name));
    }
}
