//! The slots that hold a model's tensors.

use std::ops::Deref;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tapetum_tensor::Tensor;

use super::Init;

/// A slot for a tensor that an optimizer trains. It dereferences to the present value.
///
/// A frozen parameter is not tracked, so it costs a backward pass nothing. A clone starts with the
/// same value, and has gradients and updates of its own.
#[derive(Debug)]
pub struct Parameter {
    value: Tensor,
    role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Weight,
    Bias,
    Norm,
}

impl Parameter {
    /// A trainable weight.
    #[track_caller]
    pub fn new(value: Tensor) -> Self {
        Self { value: value.requires_gradient(), role: Role::Weight }
    }

    /// A bias, which fastai's weight decay skips.
    #[track_caller]
    pub fn bias(value: Tensor) -> Self {
        Self { role: Role::Bias, ..Self::new(value) }
    }

    /// A norm's scale or shift, which fastai's weight decay skips, and which still trains under
    /// [`Freeze::NormsAdapt`](super::Freeze::NormsAdapt).
    #[track_caller]
    pub fn norm(value: Tensor) -> Self {
        Self { role: Role::Norm, ..Self::new(value) }
    }

    /// Replaces the value. A frozen parameter stays frozen.
    ///
    /// # Panics
    /// If the shape differs.
    #[track_caller]
    pub fn set(&mut self, value: &Tensor) {
        check_shape(&self.value, value);
        self.value = leaf(value, self.is_trainable());
    }

    /// Draws a new value of the same shape.
    #[track_caller]
    pub fn initialize(&mut self, init: Init) {
        self.set(&init.tensor(self.shape()));
    }

    /// Whether it gets gradients.
    pub fn is_trainable(&self) -> bool {
        self.value.is_tracked()
    }

    /// Freezes or unfreezes it.
    pub fn set_trainable(&mut self, trainable: bool) {
        if trainable != self.is_trainable() {
            self.value = leaf(&self.value, trainable);
        }
    }

    /// Whether it is a bias or belongs to a norm, which fastai's weight decay skips.
    pub fn skips_decay(&self) -> bool {
        self.role != Role::Weight
    }

    /// Whether it is a norm's scale or shift.
    pub fn is_norm(&self) -> bool {
        self.role == Role::Norm
    }
}

#[track_caller]
fn leaf(value: &Tensor, trainable: bool) -> Tensor {
    if trainable { value.requires_gradient() } else { value.detach() }
}

#[track_caller]
fn check_shape(old: &Tensor, new: &Tensor) {
    assert!(old.shape() == new.shape(), "a slot of {:?} cannot take {:?}", old.shape(), new.shape());
}

impl Clone for Parameter {
    fn clone(&self) -> Self {
        Self { value: leaf(&self.value, self.is_trainable()), role: self.role }
    }
}

impl Deref for Parameter {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.value
    }
}

/// Lets `&parameter` stand on the right of an operator. On the left, write `&*parameter`.
impl From<&Parameter> for Tensor {
    fn from(parameter: &Parameter) -> Self {
        parameter.value.clone()
    }
}

/// A slot for a tensor that is saved with the model and that `forward` itself updates, such as a
/// batch norm's running mean: PyTorch's buffer. A clone has a slot of its own.
#[derive(Debug)]
pub struct Statistic {
    values: Mutex<Values>,
    frozen: bool,
}

#[derive(Clone, Debug)]
struct Values {
    present: Tensor,
    /// What to go back to if `present` cannot be computed.
    settled: Tensor,
}

impl Statistic {
    /// A slot that starts with `value`.
    pub fn new(value: Tensor) -> Self {
        Self {
            values: Mutex::new(Values { present: value.detach(), settled: value.detach() }),
            frozen: false,
        }
    }

    /// The present value.
    pub fn get(&self) -> Tensor {
        self.lock().present.clone()
    }

    /// Replaces the value.
    ///
    /// # Panics
    /// If the shape differs.
    #[track_caller]
    pub fn set(&self, value: &Tensor) {
        let mut values = self.lock();
        check_shape(&values.present, value);
        let old = std::mem::replace(&mut values.present, value.detach());
        if !old.is_pending() {
            values.settled = old;
        }
    }

    /// Starts again from `value`, with no earlier one to go back to.
    pub(crate) fn reset(&mut self, value: Tensor) {
        *self = Self { frozen: self.frozen, ..Self::new(value) };
    }

    /// Drops updates that have not been computed. Otherwise a batch that fails, say for want of
    /// memory, would be part of every later plan.
    pub(crate) fn drop_pending(&self) {
        let mut values = self.lock();
        if values.present.is_pending() {
            values.present = values.settled.clone();
        }
    }

    /// Whether `forward` should leave it alone, as under [`Freeze::Fixed`](super::Freeze::Fixed).
    pub fn is_frozen(&self) -> bool {
        self.frozen
    }

    /// Freezes or unfreezes it.
    pub fn set_frozen(&mut self, frozen: bool) {
        self.frozen = frozen;
    }

    fn lock(&self) -> MutexGuard<'_, Values> {
        self.values.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Clone for Statistic {
    fn clone(&self) -> Self {
        Self { values: Mutex::new(self.lock().clone()), frozen: self.frozen }
    }
}
