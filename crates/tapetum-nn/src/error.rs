//! What can go wrong, in one line that names the cause and the remedy.

/// The result of anything that computes, or touches files or the network.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to train, load or save a model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A computation could not run.
    #[error(transparent)]
    Tensor(#[from] tapetum_tensor::Error),
    /// An optimizer was given gradients that belong to no parameter of the model.
    #[error(
        "no gradient matches a trainable parameter; compute the loss with this model, after its \
         last step and outside `no_grad`, and leave some of it unfrozen"
    )]
    NoGradient,
    /// A setting is out of range, or does not fit the model.
    #[error("{0}")]
    Setting(String),
    /// Some weights do not have the names or shapes of the model's.
    #[error("the weights do not fit the model: {0}")]
    Mismatch(String),
}
