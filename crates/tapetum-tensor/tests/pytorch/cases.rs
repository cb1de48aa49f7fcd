//! Our side of each case in the fixture.

use tapetum_tensor::{DataType, RunningStatistics, Tensor, Window};

const UNEVEN: Window = Window { kernel: [2, 3], stride: [1, 2], padding: [2, 1], dilation: [3, 1] };

pub fn run(name: &str, inputs: &[Tensor]) -> Tensor {
    match (name, inputs) {
        ("arange", []) => Tensor::arange(5),
        ("full", []) => Tensor::full(&[2, 3], 1.5),
        ("zeros", []) => Tensor::zeros(&[2, 3]),
        ("ones", []) => Tensor::ones(&[2, 3]),
        (_, [x]) => match name.strip_prefix("special ") {
            Some(name) => of_one(name, &x.detach()),
            None => of_one(name, x),
        },
        (_, [x, y]) => of_two(name, x, y),
        (_, [x, y, z]) => of_three(name, x, y, z),
        _ => panic!("there is no case {name:?}"),
    }
}

fn of_one(name: &str, x: &Tensor) -> Tensor {
    let pool = Window::new(3).stride(2).padding(1);
    match name {
        "abs" => x.abs(),
        "floor" => x.floor(),
        "cos" => x.cos(),
        "sin" => x.sin(),
        "tanh" => x.tanh(),
        "sigmoid" => x.sigmoid(),
        "erf" => x.erf(),
        "relu" => x.relu(),
        "square" => x.square(),
        "neg" => -x,
        "exp" => x.exp(),
        "sqrt" => x.sqrt(),
        "log" => x.log(),
        "gelu" => x.gelu(),
        "silu" => x.silu(),
        "clamp" => x.clamp(-1.0, 2.0),
        "maximum" => x.maximum(0.5),
        "scalars" => (2.0 - x) * 3.0 + 1.0 / x - (0.5 + x) / 4.0 + 2.0 * x,
        "pow of negatives" => x.pow(3.0),
        "cast to integer" => x.cast(DataType::Integer),
        "cast to byte" => x.cast(DataType::Byte),
        "cast to bool" => x.cast(DataType::Bool),
        "float" => x.float(),
        "detach" => x * x.detach(),
        "sum" => x.sum(),
        "mean" => x.mean(),
        "max" => x.max(),
        "min" => x.min(),
        "variance" => x.variance(),
        "sum_axes" => x.sum_axes(&[0, -1]),
        "mean_axes" => x.mean_axes(&[0, -1]),
        "max_axes" => x.max_axes(&[0, -1]),
        "min_axes" => x.min_axes(&[0, -1]),
        "variance_axes" => x.variance_axes(&[0, -1]),
        "sum_keep" => x.sum_keep(&[1]),
        "mean_keep" => x.mean_keep(&[1]),
        "max_keep" => x.max_keep(&[1]),
        "min_keep" => x.min_keep(&[1]),
        "variance_keep" => x.variance_keep(&[1]),
        "argmax" => x.argmax(-1),
        "argmin" => x.argmin(0),
        "softmax" => x.softmax(1),
        "log_softmax" => x.log_softmax(-1),
        "reshape" => x.reshape(&[4, Tensor::INFER]),
        "reshape to images" => x.reshape(&[2, 3, 2, 2]),
        "flatten" => x.flatten(1),
        "unsqueeze" => x.unsqueeze(-2),
        "squeeze" => x.squeeze(2),
        "expand" => x.expand(&[2, 3, 4]),
        "permute" => x.permute(&[3, 0, 1, 2]),
        "transpose" => x.transpose(0, -1),
        "slice" => x.slice(1, 1..3),
        "get" => x.get(1),
        "flip" => x.flip(1),
        "one_hot" => x.one_hot(4),
        "pad" => x.pad(2, 1, 2),
        "max_pool2d" => x.max_pool2d(pool),
        "max_pool2d with ties" => x.max_pool2d(Window::new(2)),
        "avg_pool2d" => x.avg_pool2d(pool),
        "adaptive_avg_pool2d" => x.adaptive_avg_pool2d([3, 4]),
        "adaptive_avg_pool2d to one" => x.adaptive_avg_pool2d([1, 1]),
        "normalize" => x.normalize(&[1, 2], 0.125),
        _ => panic!("there is no case {name:?} of one input"),
    }
}

fn of_two(name: &str, x: &Tensor, y: &Tensor) -> Tensor {
    match name {
        "add" => x + y,
        "sub" => x - y,
        "mul" => x * y,
        "div" => x / y,
        "pow" | "pow at zero" => x.pow(y),
        "maximum" => x.maximum(y),
        "minimum" => x.minimum(y),
        "less" => x.less(y),
        "less_equal" => x.less_equal(y),
        "greater" => x.greater(y),
        "greater_equal" => x.greater_equal(y),
        "equal" => x.equal(y),
        "not_equal" => x.not_equal(y),
        "index_select" => x.index_select(1, y),
        "concatenate" => Tensor::concatenate([x, y, x], 1),
        "stack" => Tensor::stack([x, y], -1),
        "per_channel" => x * x.per_channel(y),
        "conv2d" => x.conv2d(y, Window::new(3).padding(1), 1),
        "conv2d strided" => x.conv2d(y, Window::new(1).stride(2), 1),
        "conv2d depthwise" => x.conv2d(y, Window::new(3).stride(2).padding(1), 4),
        "conv2d uneven" => x.conv2d(y, UNEVEN, 2),
        "conv_transpose2d" => x.conv_transpose2d(y, Window::new(2).stride(2), 1, [0, 0]),
        "conv_transpose2d uneven" => x.conv_transpose2d(y, UNEVEN, 2, [0, 1]),
        _ if name.starts_with("matmul of ") => x.matmul(y),
        _ => panic!("there is no case {name:?} of two inputs"),
    }
}

fn of_three(name: &str, x: &Tensor, y: &Tensor, z: &Tensor) -> Tensor {
    let [mean, variance] = [[0.5, -1.0, 0.0], [2.0, 0.25, 1.0]].map(|values| Tensor::new(&values, &[3]));
    let running = RunningStatistics { mean, variance };
    let train = || x.batch_norm_train(y, z, &running, 0.25, 0.125);
    match name {
        "select" => x.select(y, z),
        "batch_norm_eval" => x.batch_norm_eval(y, z, &running, 0.125),
        "batch_norm_train" | "batch_norm_train of vectors" => train().0,
        "batch_norm_train's statistics" => {
            let RunningStatistics { mean, variance } = train().1;
            Tensor::stack([&mean, &variance], 0)
        }
        _ => panic!("there is no case {name:?} of three inputs"),
    }
}
