//! Scaled dot-product attention.

use tapetum_graph::Operation;

use crate::Tensor;

impl Tensor {
    /// Multi-head attention of these queries, `[batch, queries, width]`, to `keys` and `values`, both
    /// `[batch, tokens, width]`. The result has the queries' shape.
    ///
    /// Each of the `heads` takes its own run of the last axis. `dropout` is the chance that one weight
    /// of the attention is zeroed, so give 0 outside training.
    ///
    /// ```
    /// # use tapetum_tensor::Tensor;
    /// // A query that prefers no key gets the mean of the values.
    /// let values = Tensor::new(&[1.0, 10.0, 3.0, 30.0], &[1, 2, 2]);
    /// let mixed = Tensor::zeros(&[1, 1, 2]).attention(&values, &values, 2, 0.0);
    /// assert_eq!(mixed.to_vec()?, [2.0, 20.0]);
    /// # Ok::<(), tapetum_tensor::Error>(())
    /// ```
    #[track_caller]
    pub fn attention(&self, keys: &Self, values: &Self, heads: usize, dropout: f32) -> Self {
        // There are fewer queries than scores to scale.
        let queries = self * ((self.size(-1) / heads.max(1)) as f32).sqrt().recip();
        let mixed = Self::apply(Operation::Attention { heads }, &[&queries, keys, values]);
        if dropout > 0.0 { with_dropout([&queries, keys, values], heads, dropout) } else { mixed }
    }
}

/// Dropout needs every weight, which the one operation never gives.
fn with_dropout(inputs: [&Tensor; 3], heads: usize, dropout: f32) -> Tensor {
    let [queries, keys, values] = inputs.map(|tokens| {
        tokens.reshape(&[tokens.size(0), tokens.size(1), heads, Tensor::INFER]).transpose(1, 2)
    });
    let weights = queries.matmul(&keys.transpose(2, 3)).softmax(-1).dropout(dropout);
    weights.matmul(&values).transpose(1, 2).reshape(inputs[0].shape())
}
