//! The back end for NVIDIA GPUs, without one. `scripts/check_cuda.sh` sets the simulator up and runs these.

use std::num::NonZero;

use tapetum_tensor::check::Check;
use tapetum_tensor::cuda::Avoid;
use tapetum_tensor::{CudaOptions, DataType, Device, Error, Precision, Tensor, Window};

fn gpu(index: usize, precision: Precision, avoid: &str) -> Device {
    let avoid = Some(avoid.parse::<Avoid>().unwrap());
    Device::unchecked_cuda(CudaOptions { index, precision, avoid, ..CudaOptions::default() }, Some(1))
        .unwrap()
}

/// Compiling each kernel with g++ is slow, so `TAPETUM_TEST_EVERY=1` is for a run by hand.
#[test]
#[ignore = "needs the simulator"]
fn simulated_gpus_pass_a_sample_of_the_check() {
    let every =
        std::env::var("TAPETUM_TEST_EVERY").map_or(NonZero::new(37), |every| every.parse().ok()).unwrap();
    let report = Check::new().every(every).run(&[gpu(0, Precision::Mixed, ""), gpu(0, Precision::F32, "")]);
    println!("{report}");
    report.verdict().unwrap();
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_gpus_train_with_every_part_avoided_and_name_their_launches() {
    let device = gpu(0, Precision::Mixed, "cudnn,cublas,graphs,overlap");
    let (report, profile) =
        device.profile(|| Check::new().only("training").run(std::slice::from_ref(&device)));
    assert!(report.verdict().is_ok(), "{report}");
    for name in ["convolution", "transposed convolution", "convolution weight gradient", "matrix product"] {
        assert!(
            profile.rows.iter().any(|row| row.name.starts_with(&format!("{name} (generated)"))),
            "{profile}"
        );
    }
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_uploads_larger_than_a_piece_arrive_whole() {
    let bytes: Vec<_> = (0..(32 << 20) + 1000).map(|index| (index % 251) as u8).collect();
    let end = bytes.len() - 2000;
    let tail =
        gpu(0, Precision::Mixed, "").scope(|| Tensor::from_bytes(&bytes, &[bytes.len()]).slice(0, end..));
    assert!(tail.to_vec().unwrap().into_iter().eq(bytes[end..].iter().map(|&byte| f32::from(byte))));
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_gpus_go_on_after_the_driver_has_refused_memory() {
    gpu(0, Precision::Mixed, "").scope(|| {
        let refused = Tensor::rand(&[15 << 30]).sum().item();
        assert!(matches!(refused, Err(Error::OutOfMemory { bytes }) if bytes >> 30 == 60), "{refused:?}");
        assert_eq!(Tensor::arange(4).sum().item(), Ok(6.0));
    });
}

/// Every function of the headers, with each storage, each width of vector and both widths of index.
fn use_every_kernel(channels: usize) {
    let bytes = Tensor::rand(&[4, channels, 40, 40]).cast(DataType::Byte);
    Tensor::evaluate([&bytes]).unwrap();
    let weights = Tensor::rand(&[channels, channels, 3, 3]).requires_gradient();
    let images = bytes.conv2d(&weights, Window::new(3), 1).conv2d(&weights, Window::new(3), 1);
    let images = images.max_pool2d(Window::new(3).stride(2)).index_select(0, &Tensor::arange(2));
    let reduced = [&[0, 2, 3][..], &[1]].map(|axes| images.variance_keep(axes) + images.max_keep(axes));
    let product = images.flatten(2).matmul(&images.flatten(2).transpose(1, 2));
    let loss = reduced[0].sum() + reduced[1].sum() + product.sum();
    Tensor::evaluate(loss.backward().iter()).unwrap();

    let x = Tensor::rand(&[channels]);
    let y = (-&x).abs().floor().sqrt().exp().log().cos().sin().tanh().sigmoid().erf().relu();
    let y = ((&x + &y) * &x / &y - &x).pow(&x).maximum(&x).minimum(&x);
    let y = x.less(&y).select(x.less_equal(&y), x.equal(&y)).float();
    y.cast(DataType::Integer).cast(DataType::Byte).cast(DataType::Bool).to_vec().unwrap();
}

#[test]
#[ignore = "needs NVRTC and the simulator's driver"]
fn compiled_kernels_of_every_kind_build_for_sm_80_and_sm_90() {
    for index in [0, 1] {
        gpu(index, Precision::Mixed, "cudnn,cublas").scope(|| {
            [3, 8].into_iter().for_each(use_every_kernel);
            Tensor::rand(&[1 << 31]).sum().item().unwrap();
        });
    }
}
