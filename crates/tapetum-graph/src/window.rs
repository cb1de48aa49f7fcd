//! The geometry that convolutions and pools share.

use serde::{Deserialize, Serialize};

/// How a kernel slides over an image. Each pair is `[vertical, horizontal]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// The number of taps.
    pub kernel: [usize; 2],
    /// The step from one output to the next.
    pub stride: [usize; 2],
    /// The border added on each side.
    pub padding: [usize; 2],
    /// The step from one tap to the next.
    pub dilation: [usize; 2],
}

impl Window {
    /// A square kernel with stride 1 and no padding.
    pub fn new(kernel: usize) -> Self {
        Self { kernel: [kernel; 2], stride: [1; 2], padding: [0; 2], dilation: [1; 2] }
    }

    /// Sets the stride on both axes.
    pub fn stride(self, stride: usize) -> Self {
        Self { stride: [stride; 2], ..self }
    }

    /// Sets the padding on both axes.
    pub fn padding(self, padding: usize) -> Self {
        Self { padding: [padding; 2], ..self }
    }

    /// Sets the dilation on both axes.
    pub fn dilation(self, dilation: usize) -> Self {
        Self { dilation: [dilation; 2], ..self }
    }

    /// The number of taps in the kernel.
    pub fn taps(&self) -> usize {
        self.kernel[0] * self.kernel[1]
    }

    /// The output's height and width, or `None` if the window does not fit the image.
    pub fn output_size(&self, image: [usize; 2]) -> Option<[usize; 2]> {
        // Bounding every term keeps all later index arithmetic far from overflow.
        let terms = [self.kernel, self.stride, self.padding, self.dilation];
        if terms.as_flattened().iter().any(|&term| term > usize::from(u16::MAX)) {
            return None;
        }
        let along = |axis: usize| {
            let last_tap = self.kernel[axis].checked_sub(1)? * self.dilation[axis];
            let room = image[axis].checked_add(2 * self.padding[axis])?.checked_sub(last_tap + 1)?;
            Some(room.checked_div(self.stride[axis])? + 1).filter(|_| self.dilation[axis] > 0)
        };
        Some([along(0)?, along(1)?])
    }

    /// The image position that `tap` reads for `output` along `axis`, unless it is padding.
    #[inline]
    pub fn source(&self, axis: usize, output: usize, tap: usize, size: usize) -> Option<usize> {
        let padded = output * self.stride[axis] + tap * self.dilation[axis];
        padded.checked_sub(self.padding[axis]).filter(|&position| position < size)
    }
}
