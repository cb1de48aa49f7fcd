//! What to know of an architecture before choosing it.

use serde::Serialize;
use tapetum_tensor::RandomState;

use super::Architecture;
use super::architecture::Family;
use crate::Result;

/// An architecture's size, cost and weights: one row of `tapetum models`.
///
/// ```
/// # use tapetum_nn::models::Architecture;
/// let listing = Architecture::named("resnet18")?.listing()?;
/// assert_eq!((listing.parameters, listing.licence), (11_176_512, Some("bsd-3-clause")));
/// assert_eq!((listing.side, listing.multiply_adds), (224, 1_813_561_344));
/// # Ok::<(), tapetum_nn::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Listing {
    /// Its name.
    pub name: &'static str,
    /// The values in the parameters of its body.
    pub parameters: usize,
    /// The number of features that the body gives.
    pub features: usize,
    /// The side, in pixels, of the square colour image that the cost is counted for.
    pub side: usize,
    /// The multiply-adds in the body's convolutions and matrix products, to predict that image.
    pub multiply_adds: u64,
    /// The hub id of the weights that the name stands for.
    pub weights: Option<&'static str>,
    /// Their licence.
    pub licence: Option<&'static str>,
}

impl Architecture {
    /// Counts its parameters and its cost at its usual size. It runs nothing and makes no request.
    pub fn listing(&self) -> Result<Listing> {
        let is_small = matches!(self.family, Family::SmallResNet | Family::MediumResNet);
        let side = self.fitting_side(if is_small { 32 } else { 224 });
        let random = RandomState::current();
        let body = self.body(3);
        random.restore();
        let summary = body.summary(&[1, 3, side, side])?;
        Ok(Listing {
            name: self.name(),
            parameters: summary.parameters(),
            features: self.features(),
            side,
            multiply_adds: summary.multiply_adds,
            weights: self.default_weights(),
            licence: self.default_licence(),
        })
    }
}
