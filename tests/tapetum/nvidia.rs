//! The built-in models on the back end for NVIDIA GPUs. `scripts/check_cuda.sh` runs these.

use tapetum::data::Size;
use tapetum::models::Architecture;
use tapetum::nn::Mode;
use tapetum::recipes::Benchmark;
use tapetum::{CudaOptions, Device};

#[test]
#[ignore = "needs NVRTC and the simulator's driver"]
fn compiled_kernels_of_every_model_build_for_sm_80_and_sm_90() {
    for index in [0, 1] {
        let device =
            Device::unchecked_cuda(CudaOptions { index, ..CudaOptions::default() }, Some(1)).unwrap();
        for (architecture, mode) in
            Architecture::ALL.iter().flat_map(|&known| [(known, Mode::Train), (known, Mode::Eval)])
        {
            let step = || Benchmark::new(architecture, mode, 8, Size::from(224)).map(drop);
            let (outcome, profile) = device.profile(step);
            assert!(outcome.is_ok(), "{} on {device}: {outcome:?}", architecture.name());
            assert!(profile.rows.iter().any(|row| row.flops > 0.0), "{profile}");
        }
    }
}
