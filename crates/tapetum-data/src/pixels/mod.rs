//! From bytes to pixels of the model's size: the one path that training, validation and prediction share.

pub(crate) mod capture;
pub(crate) mod decode;
pub(crate) mod format;
mod image;
mod jpeg;
mod preprocess;
mod resample;
mod size;
mod tiff;

pub(crate) use self::image::Then;
pub use self::image::{Channels, Image};
pub use preprocess::{Preprocess, Resize};
pub use size::{Size, Window};
