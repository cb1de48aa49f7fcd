//! Logistic regression on stored features.

use crate::data::{Loader, Random, Targets};
use crate::nn::{CrossEntropy, Init, Linear, Mode, Module, Parameter, binary_cross_entropy};
use crate::optim::{Adam, Optimizer};
use crate::train::Schedule;
use crate::{Result, Tensor, no_grad};

const BATCH: usize = 512;
const RATE: f64 = 0.01;

/// A fit makes this many passes over its rows, and at least so many steps.
const PASSES: usize = 20;
const FEWEST_STEPS: usize = 300;

/// The parts of [`Regression::held_out_logits`].
const FOLDS: usize = 4;

/// The features and labels of some images. A row is a place in their listed order.
pub(super) struct Regression {
    /// Centred, and scaled so that one penalty suits every backbone.
    features: Tensor,
    mean: Tensor,
    deviation: Tensor,
    labels: Tensor,
    classes: usize,
    /// `None` for multi-label data.
    loss: Option<CrossEntropy>,
    seed: u64,
}

impl Regression {
    pub fn new(features: Tensor, images: &Loader, label_smoothing: f32) -> Result<Self> {
        let mean = features.mean_axes(&[0]);
        let centred = features - &mean;
        let deviation = (centred.square().mean() + 1e-12).sqrt();
        let features = centred / &deviation;
        let (labels, loss) = match images.targets() {
            Targets::Multiple(marks) => {
                (Tensor::from_bytes(&marks, &[images.len(), Tensor::INFER]).float(), None)
            }
            Targets::Single(labels) => {
                let weight =
                    |count: usize| if images.is_balanced() { 1.0 / count.max(1) as f32 } else { 1.0 };
                let weights = Vec::from_iter(images.class_counts().into_iter().map(weight));
                let loss = CrossEntropy::new().label_smoothing(label_smoothing).class_weights(&weights);
                (Tensor::from_integers(&labels, &[labels.len()]), Some(loss))
            }
        };
        Tensor::evaluate([&features, &mean, &deviation, &labels])?;
        Ok(Self {
            features,
            mean,
            deviation,
            labels,
            classes: images.classes().len(),
            loss,
            seed: images.seed(),
        })
    }

    /// A head for the backbone's own features, fitted on the rows that `keep` accepts.
    pub fn head(&self, keep: impl Fn(usize) -> bool) -> Result<Linear> {
        let Linear { weight, bias } = self.fit(keep)?;
        let weight = weight.detach() / &self.deviation;
        let bias = bias.map(|bias| bias.detach() - (&weight * &self.mean).sum_axes(&[1]));
        Tensor::evaluate([&weight].into_iter().chain(&bias))?;
        Ok(Linear { weight: Parameter::new(weight), bias: bias.map(Parameter::bias) })
    }

    /// What such a `head` makes of some rows.
    pub fn logits(&self, head: &Linear, rows: &[usize]) -> Tensor {
        let features = select(&self.features, rows) * &self.deviation + &self.mean;
        no_grad(|| head.forward(&features, Mode::Eval))
    }

    /// Tells `each` every row's logits, from a head that has not learned that row's label.
    pub fn held_out_logits(&self, mut each: impl FnMut(usize, &[f32])) -> Result<()> {
        let count = self.labels.size(0);
        for fold in (0..FOLDS).filter(|_| count >= FOLDS) {
            let head = self.head(|row| row % FOLDS != fold)?;
            for rows in Vec::from_iter((fold..count).step_by(FOLDS)).chunks(BATCH) {
                let logits = self.logits(&head, rows).to_vec()?;
                rows.iter().zip(logits.chunks(self.classes)).for_each(|(&row, logits)| each(row, logits));
            }
        }
        Ok(())
    }

    fn fit(&self, keep: impl Fn(usize) -> bool) -> Result<Linear> {
        let mut rows = Vec::from_iter((0..self.labels.size(0)).filter(|&row| keep(row)));
        let zero = Init::Constant(0.0);
        let mut head = Linear::new(self.features.size(1), self.classes).init(zero).init_bias(zero);
        if self.loss.is_none() {
            // A rare label's bias lies further from zero than the steps could carry it.
            let share = (self.labels.sum_axes(&[0]) + 0.5) / (self.labels.size(0) + 1) as f32;
            head.bias = Some(Parameter::bias((&share / (1.0 - &share)).log()));
        }
        let batches = rows.len().div_ceil(BATCH);
        let (batch_size, passes) = (rows.len() / batches, PASSES.max(FEWEST_STEPS.div_ceil(batches)));
        // On the squared weights. It suits ten images of a class as well as thousands.
        let (mut optimizer, penalty) = (Adam::new(RATE), 0.5 / (rows.len() as f32).sqrt());
        for pass in 0..passes {
            Random::new(self.seed, pass as u64, 0).shuffle(&mut rows);
            for (batch, rows) in rows.chunks_exact(batch_size).take(batches).enumerate() {
                let done = pass as f64 + batch as f64 / batches as f64;
                optimizer.set_rates(&[RATE * Schedule::ONE_CYCLE.share(done, passes)]);
                let gradients = (self.loss(&head, rows) + head.weight.square().sum() * penalty).backward();
                optimizer.step(&mut head, &gradients)?;
            }
        }
        Ok(head)
    }

    /// The mean loss of an image.
    fn loss(&self, head: &Linear, rows: &[usize]) -> Tensor {
        let (logits, labels) =
            (head.forward(&select(&self.features, rows), Mode::Train), select(&self.labels, rows));
        match &self.loss {
            Some(loss) => loss.loss(&logits, &labels),
            None => binary_cross_entropy(&logits, &labels) * self.classes as f32,
        }
    }
}

fn select(tensor: &Tensor, rows: &[usize]) -> Tensor {
    tensor.index_select(0, &Tensor::from_integers(rows, &[rows.len()]))
}
