//! Pictures of data and results, as SVG or PNG. They need no font on the system.
//!
//! ```
//! use tapetum::plot::Chart;
//!
//! let figure = Chart::new("epoch", "accuracy").line("valid", [(1.0, 0.81), (2.0, 0.88)]).figure();
//! assert!(figure.svg().contains("accuracy"));
//! ```

mod axis;
mod canvas;
mod chart;
mod curves;
mod grid;
mod images;
mod matrix;
#[cfg(feature = "png")]
mod raster;
mod svg;

use std::path::Path;

pub use chart::Chart;
pub use grid::grid;
pub use images::{batch, batch_with_names, item};

#[cfg(feature = "report")]
pub(crate) use {canvas::shorten_to, images::list, matrix::shade};

use crate::{Error, Result};

/// A finished picture.
#[derive(Clone, Debug)]
#[must_use = "a figure goes nowhere until it is saved"]
pub struct Figure {
    size: canvas::Point,
    shapes: Vec<canvas::Shape>,
    /// Why it is not the picture that was asked for.
    fault: Option<String>,
}

impl Figure {
    /// Writes an `.svg` file or, with the `png` feature, a `.png` file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        if let Some(fault) = &self.fault {
            return Err(Error::file(path, fault));
        }
        let bytes = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("svg") => self.svg().into_bytes(),
            #[cfg(feature = "png")]
            Some("png") => self.image().to_png(),
            _ => {
                return Err(Error::file(
                    path,
                    "pictures are `.svg` or, with the `png` feature, `.png`; name one",
                ));
            }
        };
        std::fs::write(path, bytes).map_err(Error::io(path))
    }
}
