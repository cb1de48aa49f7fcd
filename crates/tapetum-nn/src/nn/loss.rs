//! Losses on logits.

use tapetum_tensor::{DataType, Tensor};

/// The mean cross-entropy of `[batch, classes]` logits.
///
/// `targets` are `[batch]` integer labels, or `[batch, classes]` probabilities as MixUp makes them.
/// A label that is not a class is an error when the loss is computed. [`CrossEntropy`] has options.
///
/// ```
/// # use tapetum_nn::nn::cross_entropy;
/// # use tapetum_tensor::Tensor;
/// let loss = cross_entropy(&Tensor::zeros(&[2, 4]), &Tensor::from_integers(&[0, 3], &[2]));
/// assert!((loss.item()? - 4f32.ln()).abs() < 1e-6);
/// # Ok::<(), tapetum_nn::Error>(())
/// ```
#[track_caller]
pub fn cross_entropy(logits: &Tensor, targets: &Tensor) -> Tensor {
    CrossEntropy::new().loss(logits, targets)
}

/// [`cross_entropy`] with label smoothing and class weights, as PyTorch defines them.
#[derive(Clone, Debug, Default)]
pub struct CrossEntropy {
    smoothing: f32,
    class_weights: Option<Vec<f32>>,
}

impl CrossEntropy {
    /// The plain loss.
    pub fn new() -> Self {
        Self::default()
    }

    /// Spreads this share of each target evenly over all classes. 0.1 is usual.
    #[track_caller]
    pub fn label_smoothing(self, smoothing: f32) -> Self {
        assert!((0.0..=1.0).contains(&smoothing), "label smoothing runs from 0 to 1, not {smoothing}");
        Self { smoothing, ..self }
    }

    /// Weighs each class.
    #[track_caller]
    pub fn class_weights(self, weights: &[f32]) -> Self {
        Self { class_weights: Some(checked_weights(weights)), ..self }
    }

    /// The mean over the batch. With class weights and integer labels it is the weighted mean.
    #[track_caller]
    pub fn loss(&self, logits: &Tensor, targets: &Tensor) -> Tensor {
        let losses = self.per_item(logits, targets);
        match &self.class_weights {
            Some(weights) if targets.rank() == 1 => {
                let labels = targets.cast(DataType::Integer);
                losses.sum() / per_class(weights, logits).index_select(0, &labels).sum()
            }
            _ => losses.mean(),
        }
    }

    /// The `[batch]` losses of the items, each times its class weight.
    #[track_caller]
    pub fn per_item(&self, logits: &Tensor, targets: &Tensor) -> Tensor {
        let mut shares = probabilities(logits, targets);
        if self.smoothing > 0.0 {
            shares = shares * (1.0 - self.smoothing) + self.smoothing / logits.size(1) as f32;
        }
        if let Some(weights) = &self.class_weights {
            shares = shares * per_class(weights, logits);
        }
        // Selecting keeps a logit of −∞, on a class with no share, from giving 0 × ∞.
        let surprise = shares.equal(0.0).select(0.0, -logits.log_softmax(1));
        (surprise * shares).sum_axes(&[1])
    }
}

/// The targets as one share for each class.
#[track_caller]
fn probabilities(logits: &Tensor, targets: &Tensor) -> Tensor {
    match (logits.shape(), targets.shape(), targets.data_type()) {
        (&[batch, classes], &[labels], DataType::Integer | DataType::Byte | DataType::Bool)
            if labels == batch && classes > 1 =>
        {
            targets.cast(DataType::Integer).one_hot(classes)
        }
        (shape @ [_, (2..)], given, DataType::Float | DataType::Bool) if given == shape => targets.clone(),
        (shape, ..) => panic!(
            "cross-entropy of {shape:?} and {targets:?}: it takes [batch, classes] logits for two or more \
             classes, with [batch] integer labels or [batch, classes] probabilities"
        ),
    }
}

/// The mean binary cross-entropy of logits, for labels that do not exclude each other. `targets`
/// have the shape of `logits`, and run from 0 to 1. [`BinaryCrossEntropy`] has options.
#[track_caller]
pub fn binary_cross_entropy(logits: &Tensor, targets: &Tensor) -> Tensor {
    BinaryCrossEntropy::new().loss(logits, targets)
}

/// [`binary_cross_entropy`] with weights: PyTorch's `BCEWithLogitsLoss`.
#[derive(Clone, Debug, Default)]
pub struct BinaryCrossEntropy {
    positive_weights: Option<Vec<f32>>,
}

impl BinaryCrossEntropy {
    /// The plain loss.
    pub fn new() -> Self {
        Self::default()
    }

    /// Weighs, for each class, the items that have it against those that do not.
    #[track_caller]
    pub fn positive_weights(self, weights: &[f32]) -> Self {
        Self { positive_weights: Some(checked_weights(weights)) }
    }

    /// The mean over items and classes.
    #[track_caller]
    pub fn loss(&self, logits: &Tensor, targets: &Tensor) -> Tensor {
        self.per_item(logits, targets).mean()
    }

    /// The `[batch]` losses of the items, each the mean over its classes.
    #[track_caller]
    pub fn per_item(&self, logits: &Tensor, targets: &Tensor) -> Tensor {
        let (shape, given) = (logits.shape(), targets.shape());
        assert!(shape == given, "binary cross-entropy of {shape:?} and {given:?}: the shapes must be equal");
        let positive = match &self.positive_weights {
            Some(weights) => targets * per_class(weights, logits),
            None => targets.clone(),
        };
        let losses = positive * softplus(&-logits) + (1.0 - targets) * softplus(logits);
        losses.reshape(&[logits.size(0), Tensor::INFER]).mean_axes(&[1])
    }
}

/// `ln(1 + exp(x))`, which never overflows.
fn softplus(input: &Tensor) -> Tensor {
    // Unlike `relu`, `maximum` has the slope ½ at zero, which is that of the whole.
    input.maximum(0.0) + ((-input.abs()).exp() + 1.0).log()
}

#[track_caller]
fn checked_weights(weights: &[f32]) -> Vec<f32> {
    let valid = weights.iter().all(|weight| weight.is_finite() && *weight >= 0.0);
    assert!(valid, "class weights must be finite and not negative, unlike {weights:?}");
    weights.to_vec()
}

#[track_caller]
fn per_class(weights: &[f32], logits: &Tensor) -> Tensor {
    let (count, shape) = (weights.len(), logits.shape());
    assert!(count == logits.size(-1), "there are {count} class weights for logits of {shape:?}");
    Tensor::new(weights, &[count])
}
