//! What runs when, and how often.

use tapetum_tensor::{
    CpuOptions, DataType, Device, Error, Precision, Profile, RunningStatistics, Tensor, Trace, Window,
    no_grad,
};

fn profile(body: impl FnOnce()) -> Profile {
    Device::cpu(CpuOptions::default()).unwrap().profile(body).1
}

fn calls(profile: &Profile, name: &str) -> usize {
    profile.rows.iter().filter(|row| row.name.starts_with(name)).map(|row| row.calls).sum()
}

fn image_and_weights() -> (Tensor, Tensor) {
    (Tensor::rand(&[2, 4, 8, 8]), Tensor::rand(&[4, 4, 3, 3]).requires_gradient())
}

#[test]
fn reading_the_loss_early_does_not_repeat_the_forward_pass() {
    let profile = profile(|| {
        let (image, weights) = image_and_weights();
        let convolve = |image: &Tensor| image.conv2d(&weights, Window::new(3), 1).relu();
        let loss = convolve(&convolve(&image)).square().mean();
        loss.item().unwrap();
        loss.backward().get(&weights).unwrap().to_vec().unwrap();
    });
    assert_eq!(calls(&profile, "convolution ["), 2);
    // Nothing below the lowest weights is visited.
    assert_eq!(calls(&profile, "transposed convolution"), 1);
}

#[test]
fn the_plan_of_the_gradients_computes_the_loss() {
    let device = Device::cpu(CpuOptions::default()).unwrap();
    let loss = device.scope(|| {
        let (image, weights) = image_and_weights();
        let loss = image.conv2d(&weights, Window::new(3), 1).mean();
        Tensor::evaluate(loss.backward().iter()).unwrap();
        loss
    });
    assert!(device.profile(|| loss.item().unwrap()).1.rows.is_empty());
}

#[test]
fn a_norm_and_its_activation_ride_on_the_convolution() {
    let (image, weights) = image_and_weights();
    let running = RunningStatistics { mean: Tensor::zeros(&[4]), variance: Tensor::ones(&[4]) };
    Tensor::evaluate([&image, &weights]).unwrap();
    let profile = profile(|| {
        let output = no_grad(|| {
            let hidden = image.conv2d(&weights, Window::new(3).padding(1), 1);
            (hidden.batch_norm_eval(&running.variance, &running.mean, &running, 1e-5) + &image).relu()
        });
        Tensor::evaluate([&output]).unwrap();
    });
    assert_eq!(profile.rows.iter().filter(|row| row.name.contains("[2, 4, 8, 8]")).count(), 1, "{profile}");
}

#[test]
fn running_statistics_are_computed_with_their_norm() {
    let running = RunningStatistics { mean: Tensor::zeros(&[1]), variance: Tensor::ones(&[1]) };
    let (one, values) = (Tensor::ones(&[1]), Tensor::new(&[1.0, 3.0], &[2, 1]));
    let (output, moved) = values.batch_norm_train(&one, &one, &running, 0.5, 0.0);
    assert_eq!(output.to_vec().unwrap(), [0.0, 2.0]);
    assert_eq!(Trace::new(&[&moved.mean, &moved.variance]).graph.nodes.len(), 2);
    assert_eq!([moved.mean.item().unwrap(), moved.variance.item().unwrap()], [1.0, 1.5]);
}

#[test]
fn work_runs_on_the_device_that_it_was_recorded_for() {
    let exact = Device::cpu(CpuOptions { precision: Precision::F32, ..CpuOptions::default() }).unwrap();
    let (image, weights) = image_and_weights();
    let convolve = || exact.scope(|| (&image * 1.001).conv2d(&weights, Window::new(3), 1));
    let expected = convolve().to_vec().unwrap();
    assert_eq!((convolve() * 1.0).to_vec().unwrap(), expected);
    let (first, second) = (Tensor::ones(&[2]), convolve());
    Tensor::evaluate([&first, &second]).unwrap();
    assert_eq!(second.to_vec().unwrap(), expected);
}

#[test]
fn picking_a_batch_does_not_copy_the_data_set() {
    let pixels: Vec<_> = (0..=255).collect();
    let images = Tensor::from_bytes(&pixels, &[16, 4, 2, 2]);
    Tensor::evaluate([&images]).unwrap();
    let profile = profile(|| {
        let picked = images.index_select(0, &Tensor::from_integers(&[15, 1], &[2])).to_integers().unwrap();
        assert_eq!(picked, (240..256).chain(16..32).collect::<Vec<_>>());
    });
    assert_eq!(calls(&profile, "copy [16"), 0, "{profile}");
}

#[test]
fn a_changing_scalar_leaves_the_graph_the_same() {
    let values = Tensor::new(&[1.0, 2.0], &[2]);
    let [first, second] = [0.1, 0.0].map(|rate| Trace::new(&[&(&values * rate + 1.0)]));
    assert_eq!(first.graph, second.graph);
    assert_ne!(first.scalars, second.scalars);
}

#[test]
fn a_random_tensor_does_not_depend_on_when_it_is_read() {
    let draw = |reversed: bool| {
        tapetum_tensor::set_seed(9);
        let pair = [Tensor::rand(&[50]), Tensor::rand(&[50])];
        Tensor::evaluate([&pair[usize::from(reversed)]]).unwrap();
        pair.map(|tensor| tensor.to_vec().unwrap())
    };
    assert_eq!(draw(false), draw(true));
    assert_ne!(draw(false)[0], draw(false)[1]);
}

#[test]
fn long_chains_run_and_drop_without_overflowing_the_stack() {
    let one = Tensor::new(&[1.0], &[1]).requires_gradient();
    let chain = |length| (0..length).fold(one.clone(), |sum, _| sum * &one + 1.0);
    drop(chain(100_000));
    assert_eq!(chain(30_000).item().unwrap(), 30_001.0);
}

#[test]
fn threads_may_read_the_same_pending_tensors() {
    let (image, weights) = image_and_weights();
    let hidden = image.conv2d(&weights, Window::new(3), 1);
    let sums = std::thread::scope(|scope| {
        [(); 8]
            .map(|()| scope.spawn(|| hidden.relu().sum().item().unwrap()))
            .map(|thread| thread.join().unwrap())
    });
    assert!(sums.iter().all(|sum| (sum / sums[0] - 1.0).abs() < 1e-5), "{sums:?}");
}

#[test]
fn errors_come_from_reads_and_name_their_cause() {
    let outside = Tensor::from_integers(&[1, 7], &[2]).one_hot(3).to_vec();
    assert_eq!(outside, Err(Error::IndexOutOfRange { index: 7, size: 3 }));
    assert!(matches!(Tensor::rand(&[1 << 22, 1 << 21]).sum().item(), Err(Error::OutOfMemory { .. })));
    let traced = Tensor::placeholder(&[2], DataType::Float).sum().item();
    assert!(traced.unwrap_err().to_string().contains("while tracing"));
}

#[test]
#[should_panic = "add of [2, 3] and [4]: the shapes do not broadcast together"]
fn a_shape_error_names_the_operation_and_both_shapes() {
    let _ = Tensor::ones(&[2, 3]) + Tensor::ones(&[4]);
}

#[test]
#[should_panic = "backward ran twice"]
fn a_second_backward_pass_is_refused() {
    let loss = Tensor::ones(&[2]).requires_gradient().square().sum();
    loss.backward();
    loss.backward();
}
