//! The trait that every layer and model implements.

use std::any::Any;

use tapetum_tensor::Tensor;

use super::tree::{slots, slots_mut};
use super::{Freeze, Groups, Parameter, Parameters, Parts, PartsMut, Statistic, Summary, Weights, freeze};
use crate::Result;

/// Whether a forward pass trains. It is an argument, not a state, so it cannot be left on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Dropout drops, and batch norms use the batch's statistics and remember them.
    Train,
    /// The model is a fixed function of each item.
    Eval,
}

/// A function of a batch, with weights.
///
/// Write `#[derive(Clone, Module)]` and [`forward`](Self::forward); the other methods come free.
/// A clone starts with the same weights and trains on its own.
pub trait Module: Parameters + Erased + Any + Send + Sync {
    /// Records the computation for `input`, whose first axis is the batch.
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor;

    /// The groups that freeze together and share a learning rate. Without this, there is one.
    fn groups(&self) -> Groups {
        Groups::default()
    }

    /// Every parameter under its PyTorch name, in the order of the fields.
    fn parameters(&self) -> Vec<(String, &Parameter)> {
        let parameter = |(name, slot)| match slot {
            Parts::Parameter(parameter) => Some((name, parameter)),
            _ => None,
        };
        slots(self.parts()).into_iter().filter_map(parameter).collect()
    }

    /// The same as [`parameters`](Self::parameters), to be changed.
    fn parameters_mut(&mut self) -> Vec<(String, &mut Parameter)> {
        let parameter = |(name, slot)| match slot {
            PartsMut::Parameter(parameter) => Some((name, parameter)),
            _ => None,
        };
        slots_mut(self.parts_mut()).into_iter().filter_map(parameter).collect()
    }

    /// Every running statistic under its PyTorch name.
    fn statistics(&self) -> Vec<(String, &Statistic)> {
        let statistic = |(name, slot)| match slot {
            Parts::Statistic(statistic) => Some((name, statistic)),
            _ => None,
        };
        slots(self.parts()).into_iter().filter_map(statistic).collect()
    }

    /// The number of values in all parameters, frozen or not.
    fn parameter_count(&self) -> usize {
        self.parameters().iter().map(|(_, parameter)| parameter.elements()).sum()
    }

    /// The names of the parameters that are not frozen.
    fn trainable(&self) -> Vec<String> {
        let parameters = self.parameters().into_iter();
        parameters.filter(|(_, parameter)| parameter.is_trainable()).map(|(name, _)| name).collect()
    }

    /// A table of the layers that have parameters, with what each gives for a batch of `shape`.
    #[track_caller]
    fn summary(&self, shape: &[usize]) -> Result<Summary> {
        Summary::new(self, shape)
    }

    /// Freezes all groups but the last, as fastai does. A model of one group stays as it is; to
    /// freeze the whole of a module, use [`freeze_all`](Self::freeze_all).
    #[track_caller]
    fn freeze(&mut self, kind: Freeze) {
        self.freeze_to(self.groups().count() - 1, kind);
    }

    /// Freezes the groups before number `group`, and unfreezes the rest.
    #[track_caller]
    fn freeze_to(&mut self, group: usize, kind: Freeze) {
        let groups = self.groups();
        let slots = slots_mut(self.parts_mut());
        for (own_group, (_, slot)) in groups.assign(&slots).into_iter().zip(slots) {
            freeze::apply((own_group < group).then_some(kind), slot);
        }
    }

    /// Freezes every group.
    #[track_caller]
    fn freeze_all(&mut self, kind: Freeze) {
        self.freeze_to(usize::MAX, kind);
    }

    /// Lets everything train.
    #[track_caller]
    fn unfreeze(&mut self) {
        self.freeze_to(0, Freeze::Fixed);
    }

    /// The present parameters and statistics: PyTorch's `state_dict`. Nothing is copied, and later
    /// training does not change them.
    fn weights(&self) -> Weights {
        slots(self.parts()).into_iter().filter_map(|(name, slot)| Some((name, slot.value()?))).collect()
    }

    /// Replaces every parameter and statistic. What is frozen stays frozen.
    ///
    /// # Errors
    /// If a weight is missing, extra or of another shape. The model is then unchanged.
    fn load_weights(&mut self, weights: &Weights) -> Result<()> {
        weights.check_fit(&self.weights())?;
        for (name, slot) in slots_mut(self.parts_mut()) {
            match slot {
                PartsMut::Parameter(parameter) => parameter.set(&weights[&name].float()),
                PartsMut::Statistic(statistic) => statistic.reset(weights[&name].clone()),
                PartsMut::Children(_) => {}
            }
        }
        Ok(())
    }
}

/// What a `dyn Module` needs of its concrete type. Every module that is `Clone` has it.
#[diagnostic::on_unimplemented(
    message = "a module must be `Clone`",
    note = "write `#[derive(Clone, Module)]`"
)]
pub trait Erased {
    fn clone_boxed(&self) -> Box<dyn Module>;

    /// Carries the caller's line through the virtual call to a built-in layer. The same attribute
    /// on `Module::forward` would hide the lines inside users' own modules.
    #[track_caller]
    fn forward_for_caller(&self, input: &Tensor, mode: Mode) -> Tensor;
}

impl<T: Module + Clone> Erased for T {
    fn clone_boxed(&self) -> Box<dyn Module> {
        Box::new(self.clone())
    }

    fn forward_for_caller(&self, input: &Tensor, mode: Mode) -> Tensor {
        self.forward(input, mode)
    }
}

impl dyn Module {
    /// The module as its concrete type, if that is `T`.
    pub fn downcast_ref<T: Module>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }

    /// The module as its concrete type, if that is `T`, to be changed.
    pub fn downcast_mut<T: Module>(&mut self) -> Option<&mut T> {
        (self as &mut dyn Any).downcast_mut()
    }
}

/// Boxes a module, unless it is a `Box<dyn Module>` already.
pub(crate) fn boxed(module: impl Module) -> Box<dyn Module> {
    let module: Box<dyn Module> = Box::new(module);
    module.downcast_ref::<Box<dyn Module>>().cloned().unwrap_or(module)
}

impl Clone for Box<dyn Module> {
    fn clone(&self) -> Self {
        (**self).clone_boxed()
    }
}

impl Module for Box<dyn Module> {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        (**self).forward_for_caller(input, mode)
    }

    fn groups(&self) -> Groups {
        (**self).groups()
    }
}

/// `None` passes its input through.
impl<T: Module + Clone> Module for Option<T> {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        match self {
            Some(module) => module.forward(input, mode),
            None => input.clone(),
        }
    }

    fn groups(&self) -> Groups {
        self.as_ref().map(T::groups).unwrap_or_default()
    }
}

/// The items run one after another.
impl<T: Module + Clone> Module for Vec<T> {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        // A loop, since a closure would hide the caller's line from a panic.
        let mut hidden = input.clone();
        for module in self {
            hidden = module.forward(&hidden, mode);
        }
        hidden
    }
}

/// The two run one after the other.
impl<A: Module + Clone, B: Module + Clone> Module for (A, B) {
    #[track_caller]
    fn forward(&self, input: &Tensor, mode: Mode) -> Tensor {
        self.1.forward(&self.0.forward(input, mode), mode)
    }
}
