//! What an optimizer carries from step to step.

use std::collections::BTreeMap;

use tapetum_tensor::Tensor;

use crate::nn::{Groups, Weights};
use crate::{Error, Result};

/// PyTorch's name for a parameter's step count.
const STEPS: &str = "step";

/// An optimizer's rates, momentum and memory. A clone is a snapshot, and copies no tensor.
#[derive(Clone, Debug)]
pub struct State {
    /// The learning rate of each group, or one for all.
    pub rates: Vec<f64>,
    /// SGD's momentum or Adam's β₁.
    pub momentum: f64,
    /// The groups to use in place of the model's.
    pub groups: Option<Groups>,
    pub(super) memory: BTreeMap<String, Memory>,
}

/// What is kept for one parameter.
#[derive(Clone, Debug, Default)]
pub(super) struct Memory {
    pub steps: u32,
    pub moments: BTreeMap<String, Tensor>,
}

impl State {
    /// One rate for all groups, no momentum and nothing remembered.
    pub fn new(rate: f64) -> Self {
        Self { rates: vec![rate], momentum: 0.0, groups: None, memory: BTreeMap::new() }
    }

    /// The moments and step counts, to be saved, under names such as `fc.weight.exp_avg` and
    /// `fc.weight.step`.
    pub fn tensors(&self) -> Weights {
        let mut tensors = Weights::default();
        for (parameter, Memory { steps, moments }) in &self.memory {
            tensors.insert(format!("{parameter}.{STEPS}"), Tensor::from(*steps as f32));
            tensors
                .extend(moments.iter().map(|(name, moment)| (format!("{parameter}.{name}"), moment.clone())));
        }
        tensors
    }

    /// Replaces the moments and step counts with what [`tensors`](Self::tensors) gave.
    pub fn load_tensors(&mut self, tensors: &Weights) -> Result<()> {
        let mut memory = BTreeMap::<String, Memory>::new();
        for (path, tensor) in tensors.iter() {
            let stray = || Error::Mismatch(format!("{path:?} is not part of an optimizer's state"));
            let (parameter, name) = path.rsplit_once('.').ok_or_else(stray)?;
            let entry = memory.entry(parameter.into()).or_default();
            if name == STEPS && tensor.elements() == 1 {
                entry.steps = tensor.item()? as u32;
            } else if tensors.contains_key(&format!("{parameter}.{STEPS}")) {
                entry.moments.insert(name.into(), tensor.clone());
            } else {
                return Err(stray());
            }
        }
        self.memory = memory;
        Ok(())
    }

    /// The rate of each of `groups`.
    pub(super) fn rates_of(&self, groups: usize) -> Result<Vec<f64>> {
        if let Some(rate) = self.rates.iter().find(|rate| !(rate.is_finite() && **rate >= 0.0)) {
            return Err(Error::Setting(format!("the learning rate is {rate}; give a number from 0 up")));
        }
        match self.rates.len() {
            1 => Ok(vec![self.rates[0]; groups]),
            count if count == groups => Ok(self.rates.clone()),
            count => Err(Error::Setting(format!(
                "there are {count} learning rates for {groups} parameter groups; give one, or one for each"
            ))),
        }
    }
}

impl Memory {
    /// The moments called `names`, which must be those that are kept and have `shape`.
    pub fn recall(&self, parameter: &str, names: &[&str], shape: &[usize]) -> Result<Vec<Tensor>> {
        let moment = |name: &&str| self.moments.get(*name).filter(|moment| moment.shape() == shape).cloned();
        let moments: Option<Vec<_>> = names.iter().map(moment).collect();
        moments.filter(|moments| moments.len() == self.moments.len()).ok_or_else(|| {
            Error::Setting(format!(
                "the optimizer's state for {parameter:?} comes from another model or optimizer; clear it"
            ))
        })
    }
}
