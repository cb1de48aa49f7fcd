//! Settings that must all be understood.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{LONGEST_SIDE, not_implemented};
use crate::{Error, Result};

/// A network's settings, which are taken out one by one. A setting can change the function and leave every
/// weight's name and shape as it was, so one that is left over is refused.
pub(super) struct Settings<'a> {
    pub values: Map<String, Value>,
    pub origin: &'a str,
    pub network: &'a str,
}

/// A height and a width, or one number for both.
#[derive(Deserialize)]
#[serde(untagged)]
enum Sides {
    Square(usize),
    Each([usize; 2]),
}

impl Settings<'_> {
    /// The setting `name`, or `default` if there is none. A value that is not `valid` is refused.
    pub fn take<T: DeserializeOwned>(
        &mut self,
        name: &str,
        default: T,
        valid: impl Fn(&T) -> bool,
    ) -> Result<T> {
        let Some(value) = self.values.remove(name) else { return Ok(default) };
        T::deserialize(&value).ok().filter(valid).ok_or_else(|| self.refusal(name, &value))
    }

    /// A number from 1 to `most`.
    pub fn count(&mut self, name: &str, default: usize, most: usize) -> Result<usize> {
        self.take(name, default, |count| (1..=most).contains(count))
    }

    /// A chance that is 0 by default.
    pub fn chance(&mut self, name: &str) -> Result<f32> {
        Ok(self
            .take(name, None, |chance| chance.is_none_or(|chance| (0.0..1.0).contains(&chance)))?
            .unwrap_or(0.0))
    }

    /// The rows and columns of whole patches in an image of the size that `name` gives.
    pub fn grid(&mut self, name: &str, default: [usize; 2], patch: usize) -> Result<[usize; 2]> {
        let sides = match self.take(name, Sides::Each(default), |_| true)? {
            Sides::Square(side) => [side; 2],
            Sides::Each(sides) => sides,
        };
        self.check(name, sides, sides.iter().all(|side| (patch..=LONGEST_SIDE).contains(side)))?;
        Ok(sides.map(|side| side / patch))
    }

    /// A number of heads that divides `width`.
    pub fn heads(&mut self, name: &str, default: usize, width: usize) -> Result<usize> {
        let heads = self.count(name, default, width)?;
        self.check(name, heads, width.is_multiple_of(heads)).map(|()| heads)
    }

    /// The features inside a perceptron, where they are given as a multiple of `width`.
    pub fn hidden_by_ratio(&mut self, width: usize) -> Result<usize> {
        let hidden = |ratio: f64| (ratio * width as f64) as usize;
        self.take("mlp_ratio", 4.0, |&ratio| ratio <= 16.0 && hidden(ratio) > 0).map(hidden)
    }

    /// Refuses any value but the one that is implemented.
    pub fn fixed<T: DeserializeOwned + PartialEq + Clone>(&mut self, name: &str, value: T) -> Result<()> {
        self.take(name, value.clone(), |given| *given == value).map(drop)
    }

    /// Refuses a value that does not go with the other settings.
    pub fn check(&self, name: &str, value: impl Into<Value>, fits: bool) -> Result<()> {
        if fits { Ok(()) } else { Err(self.refusal(name, &value.into())) }
    }

    /// Refuses whatever has not been taken, unless it is `harmless`.
    pub fn finish(self, harmless: &[&str]) -> Result<()> {
        let unknown = self.values.iter().find(|(name, _)| !harmless.contains(&name.as_str()));
        unknown.map_or(Ok(()), |(name, value)| Err(self.refusal(name, value)))
    }

    fn refusal(&self, name: &str, value: &Value) -> Error {
        not_implemented(self.origin, &format!("a {} with {name:?} set to {value}", self.network))
    }
}
