//! Stochastic gradient descent.

use tapetum_tensor::Tensor;

use super::{Optimizer, State, Update};

/// Stochastic gradient descent, as PyTorch's.
#[derive(Clone, Debug)]
pub struct Sgd {
    state: State,
    has_momentum: bool,
    nesterov: bool,
    weight_decay: f64,
}

impl Sgd {
    /// No momentum and no weight decay.
    pub fn new(rate: f64) -> Self {
        Self { state: State::new(rate), has_momentum: false, nesterov: false, weight_decay: 0.0 }
    }

    /// Steps along a decaying sum of the gradients. Without this, a momentum schedule is ignored.
    pub fn momentum(self, momentum: f64) -> Self {
        Self { state: State { momentum, ..self.state }, has_momentum: momentum != 0.0, ..self }
    }

    /// Looks one step ahead along the momentum.
    pub fn nesterov(self) -> Self {
        Self { nesterov: true, ..self }
    }

    /// Adds this much of every parameter to its gradient.
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }
}

impl Optimizer for Sgd {
    fn state(&self) -> &State {
        &self.state
    }

    fn state_mut(&mut self) -> &mut State {
        &mut self.state
    }

    fn moments(&self) -> &'static [&'static str] {
        if self.has_momentum { &["momentum_buffer"] } else { &[] }
    }

    fn update(&self, update: Update) -> Tensor {
        let mut direction = update.penalized_gradient(self.weight_decay);
        if let [velocity] = update.moments {
            *velocity = &*velocity * update.momentum + &direction;
            direction =
                if self.nesterov { &*velocity * update.momentum + direction } else { velocity.clone() };
        }
        update.parameter.detach() - direction * update.rate
    }
}
