//! One optimizer step, as one plan.

use tapetum_tensor::{Gradients, Tensor, no_grad};

use super::state::Memory;
use super::{Optimizer, Update};
use crate::nn::tree::slots_mut;
use crate::nn::{Module, Parameter, PartsMut};
use crate::{Error, Result};

/// One parameter on its way through a step.
struct Change<'a> {
    name: String,
    parameter: &'a mut Parameter,
    gradient: &'a Tensor,
    rate: f64,
    steps: u32,
    /// The old value and moments at first, and then the new.
    value: Tensor,
    moments: Vec<Tensor>,
}

fn tensors<'a>(changes: &'a [Change]) -> impl Iterator<Item = &'a Tensor> {
    changes.iter().flat_map(|change| change.moments.iter().chain([&change.value]))
}

#[track_caller]
pub(super) fn step<O: Optimizer + ?Sized>(
    optimizer: &mut O,
    model: &mut dyn Module,
    gradients: &Gradients,
) -> Result<()> {
    let result = try_step(optimizer, model, gradients);
    if result.is_err() {
        model.statistics().iter().for_each(|(_, statistic)| statistic.drop_pending());
    }
    result
}

#[track_caller]
fn try_step<O: Optimizer + ?Sized>(
    optimizer: &mut O,
    model: &mut dyn Module,
    gradients: &Gradients,
) -> Result<()> {
    let (state, names) = (optimizer.state(), optimizer.moments());
    let groups = state.groups.clone().unwrap_or_else(|| model.groups());
    let rates = state.rates_of(groups.count())?;
    let slots = slots_mut(model.parts_mut());

    let (mut changes, mut statistics) = (Vec::new(), Vec::new());
    for (group, (name, slot)) in groups.assign(&slots).into_iter().zip(slots) {
        match slot {
            PartsMut::Parameter(parameter) => {
                let Some(gradient) = gradients.get(parameter) else { continue };
                let (steps, moments) = match state.memory.get(&name) {
                    Some(memory) => (memory.steps, memory.recall(&name, names, parameter.shape())?),
                    None => (0, names.iter().map(|_| Tensor::zeros(parameter.shape())).collect()),
                };
                let (value, rate, steps) = (parameter.detach(), rates[group], steps.saturating_add(1));
                changes.push(Change { name, parameter, gradient, rate, steps, value, moments });
            }
            PartsMut::Statistic(statistic) => statistics.push(statistic.get()),
            PartsMut::Children(_) => {}
        }
    }
    if changes.is_empty() {
        return Err(Error::NoGradient);
    }
    // Only initial values are ever pending here. Computing them apart keeps them out of the plan.
    Tensor::evaluate(tensors(&changes))?;

    for Change { parameter, gradient, rate, steps, value, moments, .. } in &mut changes {
        let update =
            Update { parameter, gradient, moments, rate: *rate, momentum: state.momentum, steps: *steps };
        *value = no_grad(|| optimizer.update(update));
    }
    // No intermediate tensor is alive any more, so none becomes an output.
    Tensor::evaluate(tensors(&changes).chain(&statistics))?;

    for Change { name, parameter, steps, value, moments, .. } in changes {
        parameter.set(&value);
        let moments = names.iter().map(|name| name.to_string()).zip(moments).collect();
        optimizer.state_mut().memory.insert(name, Memory { steps, moments });
    }
    Ok(())
}
