//! Pools over `[batch, channels, height, width]`.

use tapetum_tensor::{Tensor, Window};

use super::describe_window;
use crate::nn::{Mode, Module};

macro_rules! window_pool {
    ($(#[$doc:meta])* $pool:ident, $method:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Module)]
        #[module(settings = Self::settings)]
        pub struct $pool {
            /// How the window slides.
            pub window: Window,
        }

        impl $pool {
            /// Square windows that do not overlap: the stride starts as `kernel`.
            pub fn new(kernel: usize) -> Self {
                Self { window: Window::new(kernel).stride(kernel) }
            }

            window_options!();

            fn settings(&self) -> String {
                describe_window(&self.window)
            }
        }

        impl Module for $pool {
            #[track_caller]
            fn forward(&self, input: &Tensor, _: Mode) -> Tensor {
                input.$method(self.window)
            }
        }
    };
}

window_pool! {
    /// The largest value in each window.
    MaxPool2d, max_pool2d
}

window_pool! {
    /// The mean of each window, in which padding counts as zeros.
    AvgPool2d, avg_pool2d
}

/// Averages an image of any size down to a fixed one.
#[derive(Clone, Copy, Debug, Module)]
#[module(settings = Self::settings)]
pub struct AdaptiveAvgPool2d {
    /// The output's height and width.
    pub size: [usize; 2],
}

impl AdaptiveAvgPool2d {
    /// A square output. With 1 it is the global average pool.
    pub fn new(size: usize) -> Self {
        Self { size: [size; 2] }
    }

    fn settings(&self) -> String {
        format!("{}×{}", self.size[0], self.size[1])
    }
}

impl Module for AdaptiveAvgPool2d {
    #[track_caller]
    fn forward(&self, input: &Tensor, _: Mode) -> Tensor {
        input.adaptive_avg_pool2d(self.size)
    }
}

/// Each channel's global maximum, then each one's mean: `[batch, 2 × channels, 1, 1]`.
#[derive(Clone, Copy, Debug, Module)]
pub struct ConcatPool2d;

impl Module for ConcatPool2d {
    #[track_caller]
    fn forward(&self, input: &Tensor, _: Mode) -> Tensor {
        Tensor::concatenate([&input.max_keep(&[2, 3]), &input.mean_keep(&[2, 3])], 1)
    }
}

/// Each channel's mean: `[batch, channels]`. Features that are pooled already pass through.
#[derive(Clone, Copy, Debug, Module)]
pub struct GlobalPool;

impl Module for GlobalPool {
    #[track_caller]
    fn forward(&self, input: &Tensor, _: Mode) -> Tensor {
        if input.rank() == 2 { input.clone() } else { input.mean_axes(&[2, 3]) }
    }
}
