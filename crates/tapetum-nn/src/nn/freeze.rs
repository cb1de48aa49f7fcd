//! The two ways to freeze part of a model.

use super::PartsMut;

/// What freezing does to norms. Other weights stop training either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freeze {
    /// As in fastai: norms keep training their scale and shift and following the data. Gradients
    /// therefore pass through the whole body.
    NormsAdapt,
    /// Nothing changes, bit for bit: norms use their running statistics even in training. The
    /// backward pass stops at the first group that trains.
    Fixed,
}

/// Freezes a slot in one way, or with `None` unfreezes it.
pub(super) fn apply(freeze: Option<Freeze>, slot: PartsMut) {
    let fixed = freeze == Some(Freeze::Fixed);
    match slot {
        PartsMut::Parameter(parameter) => {
            parameter.set_trainable(if parameter.is_norm() { !fixed } else { freeze.is_none() });
        }
        PartsMut::Statistic(statistic) => statistic.set_frozen(fixed),
        PartsMut::Children(_) => {}
    }
}
