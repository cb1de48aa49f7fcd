//! Adam, with weight decay in the gradient or apart from it.

use tapetum_tensor::Tensor;

use super::{Optimizer, State, Update};

/// PyTorch's Adam: weight decay, if there is any, joins the gradient before both moments.
pub type Adam = AdaptiveMoments<false>;

/// PyTorch's AdamW: weight decay shrinks the weights directly.
pub type AdamW = AdaptiveMoments<true>;

/// What [`Adam`] and [`AdamW`] share.
#[derive(Clone, Debug)]
pub struct AdaptiveMoments<const DECOUPLED: bool> {
    state: State,
    second_beta: f64,
    epsilon: f64,
    weight_decay: f64,
    decays_everything: bool,
}

impl Adam {
    /// What fastai calls Adam, and uses by default: β₂ 0.99, ε 1e-5, and a decoupled decay of 0.01
    /// that spares biases and norms.
    pub fn fastai(rate: f64) -> AdamW {
        AdamW::new(rate).betas(0.9, 0.99).epsilon(1e-5).spare_biases_and_norms()
    }
}

impl<const DECOUPLED: bool> AdaptiveMoments<DECOUPLED> {
    /// PyTorch's defaults: β 0.9 and 0.999, ε 1e-8, and a decay of 0 for Adam and 0.01 for AdamW.
    pub fn new(rate: f64) -> Self {
        Self {
            state: State { momentum: 0.9, ..State::new(rate) },
            second_beta: 0.999,
            epsilon: 1e-8,
            weight_decay: if DECOUPLED { 0.01 } else { 0.0 },
            decays_everything: true,
        }
    }

    /// Sets how much of the averages of the gradient and of its square each step keeps.
    #[track_caller]
    pub fn betas(self, first: f64, second: f64) -> Self {
        let valid = [first, second].iter().all(|beta| (0.0..1.0).contains(beta));
        assert!(valid, "Adam's betas run from 0 up to, but without, 1, unlike {first} and {second}");
        Self { state: State { momentum: first, ..self.state }, second_beta: second, ..self }
    }

    /// Sets what is added to the denominator.
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Sets the weight decay.
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }

    /// Leaves biases and the parameters of norms out of the weight decay.
    pub fn spare_biases_and_norms(self) -> Self {
        Self { decays_everything: false, ..self }
    }
}

impl<const DECOUPLED: bool> Optimizer for AdaptiveMoments<DECOUPLED> {
    fn state(&self) -> &State {
        &self.state
    }

    fn state_mut(&mut self) -> &mut State {
        &mut self.state
    }

    fn moments(&self) -> &'static [&'static str] {
        &["exp_avg", "exp_avg_sq"]
    }

    fn name(&self) -> &'static str {
        if DECOUPLED { "AdamW" } else { "Adam" }
    }

    fn update(&self, update: Update) -> Tensor {
        let decays = self.decays_everything || !update.parameter.skips_decay();
        let decay = if decays { self.weight_decay } else { 0.0 };
        let gradient = update.penalized_gradient(if DECOUPLED { 0.0 } else { decay });
        let Update { parameter, moments, rate, momentum, steps, .. } = update;
        moments[0] = &moments[0] * momentum + &gradient * (1.0 - momentum);
        moments[1] = &moments[1] * self.second_beta + gradient.square() * (1.0 - self.second_beta);

        // Both bias corrections are folded into the step size and ε, which saves two operations.
        let correction = |beta: f64| 1.0 - beta.powf(steps.into());
        let root = correction(self.second_beta).sqrt();
        let change =
            &moments[0] * (rate * root / correction(momentum)) / (moments[1].sqrt() + self.epsilon * root);
        let weight = parameter.detach();
        if DECOUPLED && decay != 0.0 { weight * (1.0 - rate * decay) - change } else { weight - change }
    }
}
