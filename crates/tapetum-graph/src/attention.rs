//! Attention spelt in plainer operations, for back ends that have no kernel for it. This is its meaning.

use std::borrow::Cow;

use smallvec::smallvec;

use crate::{Binary, Error, Graph, Operation, Reduction, Shape, Unary};

impl Graph {
    /// The same computation, on the same inputs, with no [`Operation::Attention`] or its gradient.
    pub fn without_attention(&self) -> Result<Cow<'_, Self>, Error> {
        let is_attention = |operation: &_| {
            matches!(operation, Operation::Attention { .. } | Operation::AttentionGradient { .. })
        };
        if !self.nodes.iter().any(|node| is_attention(&node.operation)) {
            return Ok(Cow::Borrowed(self));
        }
        self.validate()?;
        let (mut graph, mut moved) = (Self::default(), Vec::new());
        for node in &self.nodes {
            let inputs: Shape = node.inputs.iter().map(|&input| moved[input]).collect();
            moved.push(match node.operation {
                Operation::Attention { heads } => Heads { graph: &mut graph, heads }.attend(&inputs)?,
                Operation::AttentionGradient { heads } => {
                    Heads { graph: &mut graph, heads }.gradients(&inputs)?
                }
                ref operation => graph.push(operation.clone(), &inputs)?,
            });
        }
        graph.outputs = self.outputs.iter().map(|&output| moved[output]).collect();
        Ok(Cow::Owned(graph))
    }
}

type Position = Result<usize, Error>;

struct Heads<'a> {
    graph: &'a mut Graph,
    heads: usize,
}

impl Heads<'_> {
    fn attend(&mut self, inputs: &[usize]) -> Position {
        let [queries, keys, values] =
            [self.split(inputs[0])?, self.split(inputs[1])?, self.split(inputs[2])?];
        let weights = self.weights(queries, keys)?;
        let mixed = self.product(weights, values)?;
        self.join(mixed, self.shape(inputs[0]))
    }

    fn gradients(&mut self, inputs: &[usize]) -> Position {
        let [queries, keys, values] =
            [self.split(inputs[0])?, self.split(inputs[1])?, self.split(inputs[2])?];
        let (gradient, weights) = (self.split(inputs[3])?, self.weights(queries, keys)?);
        let values = self.turned(values)?;
        let raw = self.product(gradient, values)?;
        let weighted = self.graph.push(Operation::Binary(Binary::Multiply), &[raw, weights])?;
        let centred = self.against_rows(raw, Binary::Subtract, Reduction::Sum, weighted)?;
        let scores = self.graph.push(Operation::Binary(Binary::Multiply), &[centred, weights])?;
        let mut parts = Vec::new();
        for (left, right) in
            [(scores, keys), (self.turned(scores)?, queries), (self.turned(weights)?, gradient)]
        {
            let part = self.product(left, right)?;
            let [matrices, tokens, depth] = self.shape(part);
            parts.push(self.join(part, [matrices / self.heads * tokens, 1, self.heads * depth])?);
        }
        self.graph.push(Operation::Concatenate { axis: 0 }, &parts)
    }

    fn weights(&mut self, queries: usize, keys: usize) -> Position {
        let keys = self.turned(keys)?;
        let scores = self.product(queries, keys)?;
        let shifted = self.against_rows(scores, Binary::Subtract, Reduction::Max, scores)?;
        let powers = self.graph.push(Operation::Unary(Unary::Exp), &[shifted])?;
        self.against_rows(powers, Binary::Divide, Reduction::Sum, powers)
    }

    /// Applies `function` to `left` and the reduction of each row of `right`.
    fn against_rows(
        &mut self,
        left: usize,
        function: Binary,
        reduction: Reduction,
        right: usize,
    ) -> Position {
        let reduced = self.graph.push(Operation::Reduce { reduction, axes: smallvec![2] }, &[right])?;
        self.graph.push(Operation::Binary(function), &[left, reduced])
    }

    fn shape(&self, node: usize) -> [usize; 3] {
        self.graph.nodes[node].signature.shape[..].try_into().expect("the shape rule gives three axes")
    }

    fn product(&mut self, left: usize, right: usize) -> Position {
        self.graph.push(Operation::MatrixProduct, &[left, right])
    }

    fn turned(&mut self, matrices: usize) -> Position {
        self.graph.push(Operation::Permute(smallvec![0, 2, 1]), &[matrices])
    }

    /// One matrix for each head of each item.
    fn split(&mut self, tokens: usize) -> Position {
        let ([batch, count, width], heads) = (self.shape(tokens), self.heads);
        self.swap(tokens, [batch, count, heads, width / heads], [batch * heads, count, width / heads])
    }

    fn join(&mut self, matrices: usize, shape: [usize; 3]) -> Position {
        let [count, tokens, depth] = self.shape(matrices);
        self.swap(matrices, [count / self.heads, self.heads, tokens, depth], shape)
    }

    /// Swaps the middle axes of `node` under the shape `from`.
    fn swap(&mut self, node: usize, from: [usize; 4], to: [usize; 3]) -> Position {
        let steps = [
            Operation::Reshape(from[..].into()),
            Operation::Permute(smallvec![0, 2, 1, 3]),
            Operation::Reshape(to[..].into()),
        ];
        steps.into_iter().try_fold(node, |node, step| self.graph.push(step, &[node]))
    }
}
