//! The trait that every optimizer implements.

use tapetum_tensor::{Gradients, Tensor};

use super::{State, step};
use crate::Result;
use crate::nn::{Groups, Module, Parameter};

/// A rule that moves weights against their gradients.
///
/// Your own needs a [`State`] and the rule for one parameter; schedules, groups, checkpoints and
/// the single fused step then work as they do for the built-in ones.
///
/// ```
/// # use tapetum_nn::nn::{Linear, Mode, Module};
/// # use tapetum_nn::optim::{Optimizer, State, Update};
/// # use tapetum_tensor::Tensor;
/// struct Adagrad(State);
///
/// impl Optimizer for Adagrad {
///     fn state(&self) -> &State { &self.0 }
///     fn state_mut(&mut self) -> &mut State { &mut self.0 }
///     fn moments(&self) -> &'static [&'static str] { &["sum"] }
///
///     fn update(&self, Update { parameter, gradient, moments, rate, .. }: Update) -> Tensor {
///         moments[0] = &moments[0] + gradient.square();
///         parameter.detach() - gradient * rate / (moments[0].sqrt() + 1e-10)
///     }
/// }
///
/// let mut model = Linear::new(3, 1);
/// let expected = model.weight.detach() - 0.5;
/// let loss = model.forward(&Tensor::ones(&[2, 3]), Mode::Train).sum();
/// Adagrad(State::new(0.5)).step(&mut model, &loss.backward())?;
/// assert!(model.weight.all_close(&expected, 0.0, 1e-6)?);
/// # Ok::<(), tapetum_nn::Error>(())
/// ```
pub trait Optimizer: Send {
    /// Its rates, momentum and memory.
    fn state(&self) -> &State;

    /// The same, to be changed or restored.
    fn state_mut(&mut self) -> &mut State;

    /// The names of the tensors that it keeps for each parameter. They start as zeros.
    fn moments(&self) -> &'static [&'static str] {
        &[]
    }

    /// Records one parameter's new value, and replaces its moments.
    ///
    /// Record the same operations at every step, so that the step's plan is reused. The numbers in
    /// them may change freely.
    fn update(&self, update: Update) -> Tensor;

    /// Runs the forward pass, the backward pass and every update as one plan.
    ///
    /// # Errors
    /// If no gradient matches a parameter, the rates do not match the groups, or the computation
    /// fails. The model and the optimizer are then as they were, but for running statistics that
    /// an earlier read has already computed.
    #[track_caller]
    fn step(&mut self, model: &mut dyn Module, gradients: &Gradients) -> Result<()> {
        step::step(self, model, gradients)
    }

    /// Its name in a summary.
    fn name(&self) -> &'static str {
        std::any::type_name::<Self>().rsplit("::").next().unwrap_or_default()
    }

    /// The learning rate of each group, or one for all.
    fn rates(&self) -> &[f64] {
        &self.state().rates
    }

    /// Gives every group the same learning rate.
    fn set_rate(&mut self, rate: f64) {
        self.set_rates(&[rate]);
    }

    /// Gives each [group](Module::groups) its own learning rate.
    fn set_rates(&mut self, rates: &[f64]) {
        rates.clone_into(&mut self.state_mut().rates);
    }

    /// Sets SGD's momentum or Adam's β₁.
    fn set_momentum(&mut self, momentum: f64) {
        self.state_mut().momentum = momentum;
    }

    /// Forgets all moments and step counts, as fastai does when a model is frozen or unfrozen.
    fn clear(&mut self) {
        self.state_mut().memory.clear();
    }

    /// Uses these groups in place of the model's, each with its rate.
    fn with_groups(mut self, groups: Groups, rates: &[f64]) -> Self
    where
        Self: Sized,
    {
        self.state_mut().groups = Some(groups);
        self.set_rates(rates);
        self
    }
}

/// What [`Optimizer::update`] knows of one parameter.
#[derive(Debug)]
#[non_exhaustive]
pub struct Update<'a> {
    /// The parameter, with its old value.
    pub parameter: &'a Parameter,
    /// Its gradient.
    pub gradient: &'a Tensor,
    /// Its tensors, in the order of [`Optimizer::moments`].
    pub moments: &'a mut [Tensor],
    /// Its group's learning rate.
    pub rate: f64,
    /// The optimizer's present momentum.
    pub momentum: f64,
    /// The number of its updates, this one included.
    pub steps: u32,
}

impl Update<'_> {
    /// The gradient with an L2 penalty's added.
    pub(super) fn penalized_gradient(&self, decay: f64) -> Tensor {
        if decay == 0.0 { self.gradient.clone() } else { self.parameter.detach() * decay + self.gradient }
    }
}

impl Optimizer for Box<dyn Optimizer> {
    fn state(&self) -> &State {
        (**self).state()
    }

    fn state_mut(&mut self) -> &mut State {
        (**self).state_mut()
    }

    fn moments(&self) -> &'static [&'static str] {
        (**self).moments()
    }

    fn name(&self) -> &'static str {
        (**self).name()
    }

    fn update(&self, update: Update) -> Tensor {
        (**self).update(update)
    }

    fn step(&mut self, model: &mut dyn Module, gradients: &Gradients) -> Result<()> {
        (**self).step(model, gradients)
    }
}
