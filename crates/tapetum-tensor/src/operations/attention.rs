//! Scaled dot-product attention.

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
        let fits = matches!((self.shape(), keys.shape()), (&[batch, _, width], &[items, _, depth])
            if batch == items && width == depth && width.is_multiple_of(heads));
        assert!(
            fits && keys.shape() == values.shape(),
            "attention of {:?} to {:?} and {:?}: each is a batch of tokens of one width, which {heads} heads \
             must divide, and there is a value for each key",
            self.shape(),
            keys.shape(),
            values.shape()
        );
        let (batch, depth) = (self.size(0), self.size(2) / heads);
        // One matrix for each head of each item.
        let split = |tokens: &Self| {
            let count = tokens.size(1);
            tokens.reshape(&[batch, count, heads, depth]).transpose(1, 2).reshape(&[
                batch * heads,
                count,
                depth,
            ])
        };
        // There are fewer queries than scores to scale.
        let queries = split(&(self * (depth as f32).sqrt().recip()));
        let weights = row_softmax(&queries.matmul(&split(keys).transpose(1, 2))).dropout(dropout);
        let mixed = weights.matmul(&split(values));
        mixed.reshape(&[batch, heads, self.size(1), depth]).transpose(1, 2).reshape(self.shape())
    }
}

/// A softmax over the last axis that keeps only its result for the backward pass.
fn row_softmax(scores: &Tensor) -> Tensor {
    let weights = scores.detach().softmax(-1);
    weights.clone().with_gradient([scores], move |gradient| {
        [(gradient - (gradient * &weights).sum_keep(&[-1])) * weights]
    })
}
