//! Chooses a convolution's kernel: the first that cuDNN's heuristics rank, among those that are exact and
//! repeatable. Nothing is timed, so every run makes the same choice.

use cudarc::cudnn::sys::cudnnBackendAttributeName_t::{self as Name, *};
use cudarc::cudnn::sys::cudnnBackendAttributeType_t::*;
use cudarc::cudnn::sys::cudnnBackendBehaviorNote_t::CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
use cudarc::cudnn::sys::cudnnBackendDescriptorType_t::{self as Kind, *};
use cudarc::cudnn::sys::cudnnBackendHeurMode_t::{CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK};
use cudarc::cudnn::sys::cudnnBackendNumericalNote_t::*;
use tapetum_graph::{Error, Storage};

use super::descriptor::{Descriptor, Value};
use super::operation::describe;
use crate::routine::Convolution;

/// A kernel that needs more is passed over. The bound is fixed, so that free memory never changes a result.
const MOST_WORKSPACE: usize = 1 << 30;

/// The attribute, if any, that tells a descriptor of some kind which GPU it is for.
pub type Target<'a> = dyn Fn(Kind) -> Option<(Name, Value<'a>)> + 'a;

pub struct Choice {
    pub plan: Descriptor,
    pub workspace_bytes: usize,
    /// What the plan was made from, each before those that it refers to.
    _parts: Vec<Descriptor>,
}

pub fn choose(convolution: &Convolution, storage: Storage, target: &Target) -> Result<Option<Choice>, Error> {
    let build = |kind, attributes: &[(Name, Value)]| {
        Descriptor::new(kind, &[attributes, target(kind).as_slice()].concat())
    };
    let Some(parts) = describe(convolution, storage)? else { return Ok(None) };
    let operations = (CUDNN_ATTR_OPERATIONGRAPH_OPS, Value::Descriptor(&parts[4]));
    let Some(graph) = build(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, &[operations])? else { return Ok(None) };
    let mut failure = None;
    // Kernels that cuDNN has to compile come last, since each is a long wait.
    for (mode, compiled) in
        [(CUDNN_HEUR_MODE_A, false), (CUDNN_HEUR_MODE_FALLBACK, false), (CUDNN_HEUR_MODE_A, true)]
    {
        let attributes = [
            (CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, Value::Descriptor(&graph)),
            (CUDNN_ATTR_ENGINEHEUR_MODE, Value::Choice(CUDNN_TYPE_HEUR_MODE, mode as u32)),
        ];
        let Some(heuristics) = build(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, &attributes)? else { continue };
        let count = heuristics.count(CUDNN_ATTR_ENGINEHEUR_RESULTS)?;
        for ranked in heuristics.descriptors(
            CUDNN_ATTR_ENGINEHEUR_RESULTS,
            CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
            count,
        )? {
            if !is_fit(&ranked, storage, compiled)? {
                continue;
            }
            let attribute = (CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, Value::Descriptor(&ranked));
            // The heuristics also list kernels that then turn the shape down, not always as unsupported.
            let plan = build(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, &[attribute]);
            let Ok(Some(plan)) = plan else {
                failure = failure.or(plan.err());
                continue;
            };
            let workspace_bytes = plan.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)?;
            if workspace_bytes <= MOST_WORKSPACE {
                let _parts = [ranked, heuristics, graph].into_iter().chain(parts.into_iter().rev()).collect();
                return Ok(Some(Choice { plan, workspace_bytes, _parts }));
            }
        }
    }
    failure.map_or(Ok(None), Err)
}

fn is_fit(configuration: &Descriptor, storage: Storage, compiled: bool) -> Result<bool, Error> {
    let engines =
        configuration.descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)?;
    let [engine] = &engines[..] else { return Ok(false) };
    let behaviour = engine.choices(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE)?;
    let numerics = engine.choices(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE)?;
    let mut banned = vec![
        CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC,
        CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
        CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
        CUDNN_NUMERICAL_NOTE_FFT,
        CUDNN_NUMERICAL_NOTE_WINOGRAD,
    ];
    // Tensor cores would round `f32` to TF32.
    banned.extend((storage == Storage::F32).then_some(CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
    Ok(behaviour.contains(&(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION as u32)) == compiled
        && !banned.into_iter().any(|note| numerics.contains(&(note as u32))))
}

#[cfg(test)]
mod tests {
    use tapetum_graph::{Window, random};

    use super::*;
    use crate::routine::Unknown;
    use crate::search::Search;

    /// An H100 SXM, in the form that lets cuDNN plan for a GPU that is not there.
    const H100: &str = r#"{"deviceName": "H100", "deviceVer": 900, "driverVer": 12090, "cudaDeviceId": 0,
        "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1, "multiProcessorCount": 132, "warpSize": 32,
        "maxCtasPerSM": 32, "maxThreadsPerSM": 2048, "maxThreadsPerBlock": 1024, "maxRegistersPerSM": 65536,
        "regsPerBlock": 65536, "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535],
        "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
        "reservedSharedMemoryPerBlock": 1024, "oversizedSharedMemoryPerBlock": 0, "l2CacheSize": 52428800, "smCountOrigin": 0, "memoryBusWidth": 5120,
        "totalGlobalMem": 85017493504, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000}"#;

    /// Input channels, filters, groups, side, kernel and stride.
    const LAYERS: [[usize; 6]; 12] = [
        [3, 64, 1, 224, 7, 2],
        [64, 64, 1, 56, 3, 1],
        [64, 256, 1, 56, 1, 1],
        [64, 128, 1, 56, 3, 2],
        [256, 512, 1, 56, 1, 2],
        [256, 256, 1, 14, 3, 1],
        [512, 512, 1, 7, 3, 1],
        [2048, 512, 1, 7, 1, 1],
        [128, 128, 32, 56, 3, 1],
        [96, 96, 96, 56, 7, 1],
        [144, 144, 144, 56, 5, 2],
        [1, 16, 1, 28, 3, 1],
    ];

    /// Whether cuDNN has a fit kernel, for each of the three passes in both storages.
    fn has_kernels(image: [usize; 4], filters: usize, groups: usize, window: Window) -> Vec<bool> {
        let search = Search::new();
        for library in ["libnvrtc.so.12", "libcublasLt.so.12", "libcudnn.so.9"] {
            search.open(&[library.into()]).expect("the wheels are installed");
        }
        let attribute = (CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, Value::Text(H100));
        let gpu = Descriptor::new(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &[attribute]).unwrap().unwrap();
        let target = |kind| {
            let name = match kind {
                CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR => CUDNN_ATTR_ENGINEHEUR_DEVICEPROP,
                CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR => CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP,
                _ => return None,
            };
            Some((name, Value::Descriptor(&gpu)))
        };
        let Some([height, width]) = window.output_size([image[2], image[3]]) else { return Vec::new() };
        let weights = [filters, image[1] / groups, window.kernel[0], window.kernel[1]];
        let shapes = [image, weights, [image[0], filters, height, width]];
        let passes = [Unknown::Output, Unknown::Image, Unknown::Weights].map(|unknown| {
            let convolution = Convolution { unknown, shapes, window };
            [Storage::Bf16, Storage::F32].map(|storage| match choose(&convolution, storage, &target) {
                Ok(choice) => choice.is_some(),
                Err(error) => panic!("{convolution:?} in {storage:?}: {error}"),
            })
        });
        passes.concat()
    }

    #[test]
    #[ignore = "needs cuDNN, but no GPU; scripts/check_cuda.sh runs it"]
    fn nvidias_cudnn_has_a_fit_kernel_for_each_kind_of_layer_on_an_h100() {
        for layer @ [channels, filters, groups, side, kernel, stride] in LAYERS {
            let window = Window::new(kernel).stride(stride).padding(kernel / 2);
            assert_eq!(
                has_kernels([64, channels, side, side], filters, groups, window),
                [true; 6],
                "{layer:?}"
            );
        }
    }

    #[test]
    #[ignore = "needs cuDNN, but no GPU; scripts/check_cuda.sh runs it"]
    fn nvidias_cudnn_answers_for_odd_shapes_without_an_error() {
        let mut draws = 0..;
        let mut pick =
            |choices: &[usize]| choices[random::bits(1, draws.next().unwrap()) as usize % choices.len()];
        let mut answers = Vec::new();
        for _ in 0..500 {
            let mut pair = |choices: &[usize]| [pick(choices), pick(choices)];
            let (kernel, stride, padding) = (pair(&[1, 2, 3, 5]), pair(&[1, 2, 3]), pair(&[0, 1, 2, 4]));
            let window = Window { kernel, stride, padding, dilation: pair(&[1, 1, 2]) };
            let ([channels, filters], [height, width]) = (pair(&[1, 2, 3, 8, 17, 64]), pair(&[1, 2, 4, 13]));
            let groups = pick(&[1, 1, 2, 3, 16]);
            answers.extend(has_kernels(
                [pick(&[1, 3]), groups * channels, height, width],
                groups * filters,
                groups,
                window,
            ));
        }
        eprintln!("{} of {}", answers.iter().filter(|&&found| found).count(), answers.len());
        assert!(answers.contains(&true));
    }
}
