//! A convolution in cuDNN's terms. Describing one needs no GPU.

use cudarc::cudnn::sys::cudnnBackendAttributeName_t::*;
use cudarc::cudnn::sys::cudnnBackendAttributeType_t::{CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_TYPE_DATA_TYPE};
use cudarc::cudnn::sys::cudnnBackendDescriptorType_t::*;
use cudarc::cudnn::sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION;
use cudarc::cudnn::sys::cudnnDataType_t::{CUDNN_DATA_BFLOAT16, CUDNN_DATA_FLOAT};
use tapetum_graph::shape::dense_strides;
use tapetum_graph::{Error, Storage};

use super::descriptor::{Descriptor, Value};
use crate::routine::{ALIGNMENT, Convolution, Unknown};

/// What cuDNN calls the image, the weights and the output.
pub const IDS: [usize; 3] = [1, 2, 3];

/// The descriptors of the three tensors, the window and, last, the operation that refers to them.
pub fn describe(convolution: &Convolution, storage: Storage) -> Result<Option<[Descriptor; 5]>, Error> {
    let data_type = |storage| {
        let member = if storage == Storage::Bf16 { CUDNN_DATA_BFLOAT16 } else { CUDNN_DATA_FLOAT };
        Value::Choice(CUDNN_TYPE_DATA_TYPE, member as u32)
    };
    // Sizes are in PyTorch's order, and the strides say that channels are last.
    let tensor = |number: usize| {
        let shape = &convolution.shapes[number];
        Descriptor::new(
            CUDNN_BACKEND_TENSOR_DESCRIPTOR,
            &[
                (CUDNN_ATTR_TENSOR_DATA_TYPE, data_type(storage)),
                (CUDNN_ATTR_TENSOR_DIMENSIONS, Value::Integers(shape)),
                (CUDNN_ATTR_TENSOR_STRIDES, Value::Integers(&dense_strides(shape))),
                (CUDNN_ATTR_TENSOR_UNIQUE_ID, Value::Integers(&[IDS[number]])),
                (CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Value::Integers(&[ALIGNMENT])),
            ],
        )
    };
    let window = &convolution.window;
    let window = Descriptor::new(
        CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
        &[
            (CUDNN_ATTR_CONVOLUTION_COMP_TYPE, data_type(Storage::F32)),
            (
                CUDNN_ATTR_CONVOLUTION_CONV_MODE,
                Value::Choice(CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION as u32),
            ),
            (CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Value::Integers(&[2])),
            (CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, Value::Integers(&window.padding)),
            (CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, Value::Integers(&window.padding)),
            (CUDNN_ATTR_CONVOLUTION_DILATIONS, Value::Integers(&window.dilation)),
            (CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, Value::Integers(&window.stride)),
        ],
    )?;
    let (Some(image), Some(weights), Some(output), Some(window)) =
        (tensor(0)?, tensor(1)?, tensor(2)?, window)
    else {
        return Ok(None);
    };
    let (kind, names) = match convolution.unknown {
        Unknown::Output => (
            CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            [
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
            ],
        ),
        Unknown::Image => (
            CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            [
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
            ],
        ),
        Unknown::Weights => (
            CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
            [
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
            ],
        ),
    };
    let parts = [&image, &weights, &output, &window].map(Value::Descriptor);
    // The result is 1 times the convolution, and 0 times what was there.
    let values = parts.into_iter().chain([Value::Float(1.0), Value::Float(0.0)]);
    let operation = Descriptor::new(kind, &names.into_iter().zip(values).collect::<Vec<_>>())?;
    Ok(operation.map(|operation| [image, weights, output, window, operation]))
}

#[cfg(test)]
mod tests {
    use tapetum_graph::Window;

    use super::*;
    use crate::search::Search;

    #[test]
    #[ignore = "needs cuDNN, but no GPU; scripts/check_cuda.sh runs it"]
    fn nvidias_cudnn_accepts_our_descriptors_and_refuses_wrong_ones() {
        Search::new().open(&["libcudnn.so.9".into()]).expect("cuDNN is installed");
        let uneven = Window { kernel: [2, 5], stride: [3, 1], padding: [1, 2], dilation: [1, 2] };
        let windows = [Window::new(7).stride(2).padding(3), Window::new(1).stride(2), Window::new(3), uneven];
        for (window, unknown) in windows.into_iter().flat_map(|window| {
            [Unknown::Output, Unknown::Image, Unknown::Weights].map(|unknown| (window, unknown))
        }) {
            let [height, width] = window.output_size([14, 11]).unwrap();
            for (channels, filters, groups) in [(3, 64, 1), (1, 1, 1), (6, 9, 3), (32, 32, 32)] {
                let weights = [filters, channels / groups, window.kernel[0], window.kernel[1]];
                let shapes = [[2, channels, 14, 11], weights, [2, filters, height, width]];
                let mut convolution = Convolution { unknown, shapes, window };
                for storage in [Storage::Bf16, Storage::F32] {
                    assert!(describe(&convolution, storage).unwrap().is_some(), "{convolution:?}");
                }
                convolution.shapes[2][2] += 1;
                assert!(describe(&convolution, Storage::F32).is_err(), "{convolution:?}");
            }
        }
    }
}
