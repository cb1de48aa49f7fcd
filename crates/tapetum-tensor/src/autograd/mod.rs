//! Reverse-mode gradients, recorded as more lazy operations.
//!
//! A rule holds the tensors that it will need. An early read therefore sees them as live and keeps
//! their values, and the forward pass never runs twice.

mod gradients;
mod rules;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

pub use gradients::Gradients;
use smallvec::SmallVec;
use tapetum_graph::{DataType, Operation, Shape};

use crate::lazy::{next_id, release};
use crate::{Tensor, scoped};

thread_local! {
    static RECORDING: RefCell<bool> = const { RefCell::new(true) };
}

/// Runs `body` without recording gradients, so that no activation is kept for them.
pub fn no_grad<R>(body: impl FnOnce() -> R) -> R {
    scoped::with(&RECORDING, false, body)
}

type Rule = Box<dyn FnOnce(&Tensor) -> SmallVec<[Tensor; 1]> + Send>;

/// Sends a result's gradient to the inputs that are tracked.
struct Edge {
    targets: SmallVec<[Option<Arc<History>>; 1]>,
    rule: Rule,
}

/// How a tracked tensor came to be.
pub(crate) struct History {
    /// Larger than that of every history that it depends on.
    id: u64,
    /// Empty for a leaf, and `None` once a backward pass has used them up.
    edges: Mutex<Option<Vec<Edge>>>,
}

impl History {
    fn new(edges: Vec<Edge>) -> Arc<Self> {
        Arc::new(Self { id: next_id(), edges: Mutex::new(Some(edges)) })
    }
}

impl Drop for History {
    fn drop(&mut self) {
        if let Ok(edges) = self.edges.get_mut() {
            release(edges.take());
        }
    }
}

impl Edge {
    fn new(input: &Tensor, rule: impl FnOnce(&Tensor) -> Tensor + Send + 'static) -> Option<Self> {
        let target = input.history.clone()?;
        Some(Self { targets: [Some(target)].into(), rule: Box::new(|gradient| [rule(gradient)].into()) })
    }

    /// An edge whose rule gives a gradient for each of `inputs` at once.
    fn joint(
        inputs: &[&Tensor],
        rule: impl FnOnce(&Tensor) -> SmallVec<[Tensor; 1]> + Send + 'static,
    ) -> Self {
        Self { targets: inputs.iter().map(|input| input.history.clone()).collect(), rule: Box::new(rule) }
    }
}

impl Tensor {
    /// The same value as a new leaf, whose gradient [`backward`](Self::backward) finds.
    #[track_caller]
    pub fn requires_gradient(&self) -> Self {
        assert!(self.data_type() == DataType::Float, "only floats have gradients, not {self:?}");
        Self { node: self.node.clone(), history: Some(History::new(Vec::new())) }
    }

    /// The same value, which gradients do not flow through.
    pub fn detach(&self) -> Self {
        Self::from_node(self.node.clone())
    }

    /// Whether this is a leaf that requires a gradient, or was computed from one.
    pub fn is_tracked(&self) -> bool {
        self.history.is_some()
    }

    pub(crate) fn records_gradient(&self) -> bool {
        self.is_tracked() && RECORDING.with_borrow(|recording| *recording)
    }

    /// The same value with a gradient rule of your own, which maps the result's gradient to one for
    /// each of `inputs`. Those that nothing needs are never computed.
    pub fn with_gradient<const N: usize>(
        &self,
        inputs: [&Self; N],
        rule: impl FnOnce(&Self) -> [Self; N] + Send + 'static,
    ) -> Self {
        let history = inputs.iter().any(|input| input.records_gradient()).then(|| {
            let shapes = inputs.map(|input| Shape::from_slice(input.shape()));
            let checked = move |gradient: &Self| {
                let gradients = rule(gradient);
                for (gradient, shape) in gradients.iter().zip(shapes) {
                    assert!(
                        *gradient.shape() == *shape,
                        "a rule gave {gradient:?} for an input of {shape:?}"
                    );
                }
                gradients.into_iter().collect()
            };
            History::new(vec![Edge::joint(&inputs, checked)])
        });
        Self { node: self.node.clone(), history }
    }

    pub(crate) fn with_rule_of(self, operation: &Operation, inputs: &[&Self]) -> Self {
        let edges: Vec<_> = rules::edges(operation, inputs, &self).into_iter().flatten().collect();
        Self { history: (!edges.is_empty()).then(|| History::new(edges)), ..self }
    }

    /// Records the gradients of this one number with respect to every leaf behind it. They are
    /// computed when they are read, or by the optimizer's step.
    ///
    /// # Panics
    /// If the tensor has several elements, or an earlier pass has used up the same operations.
    #[track_caller]
    pub fn backward(&self) -> Gradients {
        assert!(
            self.elements() == 1,
            "backward of {:?}: it takes one number; use `sum` or `mean`",
            self.shape()
        );
        // A pending node, unlike a bare scalar, can bring the loss into the gradients' plan.
        let seed = Self::apply(Operation::Expand(self.shape().into()), &[&Self::from(1.0)]);
        seed.lead(self);
        let mut waiting: BTreeMap<_, _> =
            self.history.iter().map(|history| (history.id, (history.clone(), seed.clone()))).collect();
        let mut gradients = Gradients::default();
        while let Some((id, (history, gradient))) = waiting.pop_last() {
            let mut slot = history.edges.lock().unwrap_or_else(PoisonError::into_inner);
            if slot.as_ref().is_some_and(Vec::is_empty) {
                gradients.insert(id, gradient);
                continue;
            }
            let edges = slot
                .take()
                .expect("backward ran twice through one operation; add the losses and call it once");
            drop(slot);
            for Edge { targets, rule } in edges {
                for (target, part) in targets.into_iter().zip(no_grad(|| rule(&gradient))) {
                    let Some(target) = target else { continue };
                    let sum = match waiting.remove(&target.id) {
                        Some((_, earlier)) => part.detach() + earlier,
                        None => part.detach(),
                    };
                    waiting.insert(target.id, (target, sum));
                }
            }
        }
        gradients
    }
}
