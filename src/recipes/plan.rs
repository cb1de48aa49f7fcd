//! What a run decides before its first step. Checkpoints store it, so a resumed run never decides again.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::pace::Pace;
use super::setup::{AnyLearner, Sets, Start};
use super::{LearningRate, Method, Recipe};
use crate::clock::clock;
use crate::data::{DataLoaders, Loader};
use crate::models::Architecture;
use crate::nn::Freeze;
use crate::train::{Phase, Schedule, Trainable};
use crate::{Device, Result, Team};

/// The default epochs, and the most that a time budget is filled with.
const FINE_TUNING: [usize; 2] = [3, 10];
const FROM_SCRATCH: [usize; 2] = [20, 200];
const HEAD_FIRST: [usize; 2] = [6, 10];

/// The fewest steps that the default epochs make.
const FEWEST_STEPS: usize = 60;

/// Head first, the default epochs end after about this many pixels, since later ones gain ever less.
const PAYING_PIXELS: f64 = 12_000.0 * 224.0 * 224.0;

/// Fewer steps than this cannot improve on a fitted head.
const FEWEST_PAYING_STEPS: usize = 30;

/// However short the time, the head gets about this many images of each class.
const FEWEST_OF_A_CLASS: usize = 10;

/// The cost of a frozen epoch, whose norms still learn, beside a whole one's.
const FROZEN_COST: f64 = 0.7;

/// Checkpoints and the report add about this factor.
const OVERHEAD: f64 = 1.05;

/// The share of a time budget that is planned for. The rest allows for a machine that slows down.
const PLANNED_SHARE: f64 = 0.93;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    pub method: Method,
    /// The images that the frozen backbone embeds.
    pub first_pass: usize,
    /// Not counting a frozen one.
    pub epochs: usize,
    /// In each epoch.
    pub batches: usize,
    pub rate: f64,
    /// The wall time that the whole run should take.
    pub seconds: f64,
}

/// What a plan's time follows from.
struct Costs {
    pace: Pace,
    spent: f64,
    batch_size: usize,
    scored_each_epoch: usize,
    scored_at_the_end: usize,
}

impl Costs {
    fn of(&self, plan: &Plan) -> f64 {
        let frozen = usize::from(plan.method == Method::FineTune);
        let trained =
            (plan.epochs as f64 + frozen as f64 * FROZEN_COST) * (plan.batches * self.batch_size) as f64;
        let scored = (plan.epochs as f64 + frozen as f64) * self.scored_each_epoch as f64;
        let predicted = scored + (plan.first_pass + self.scored_at_the_end) as f64;
        OVERHEAD * (self.spent + trained * self.pace.training + predicted * self.pace.predicting)
    }
}

impl Plan {
    pub fn new(
        recipe: &Recipe,
        architecture: Architecture,
        learner: &mut AnyLearner,
        data: &DataLoaders,
        sets: &Sets,
        began: Instant,
    ) -> Result<Self> {
        let mut plan = Self::unhurried(recipe, architecture, sets);
        learner.check_memory(&plan.phases())?;
        if recipe.rate == LearningRate::Auto {
            plan.rate = learner.lr_find()?.valley();
        }
        let count = |set: &Option<Loader>| set.as_ref().map_or(0, Loader::len);
        let is_scored_again = sets.chooses || sets.small_classes.is_some() || plan.phases()[0].epochs == 0;
        let halfway =
            if plan.method == Method::HeadFirst && sets.chooses { count(&sets.fitted.valid) } else { 0 };
        let costs = Costs {
            pace: Pace::measure(learner, &plan.phases(), recipe.time.is_some())?,
            spent: began.elapsed().as_secs_f64(),
            batch_size: sets.fitted.train.batch_size(),
            scored_each_epoch: count(&sets.fitted.valid),
            scored_at_the_end: halfway
                + count(&data.test)
                + if is_scored_again { count(&data.valid) } else { 0 },
        };
        if let Some(time) = recipe.time {
            plan = plan.within(PLANNED_SHARE * time.as_secs_f64(), &costs, data.classes().len());
        }
        Ok(Self { seconds: costs.of(&plan), ..plan })
    }

    /// The plan if time were no object. It does not depend on the machine.
    fn unhurried(recipe: &Recipe, architecture: Architecture, sets: &Sets) -> Self {
        let (method, train) = (recipe.method(), &sets.fitted.train);
        let batches = train.batch_count();
        let enough = |epochs: usize| epochs.max(FEWEST_STEPS.div_ceil(batches));
        let paying = (PAYING_PIXELS / (train.len() * train.preprocess().size.area()) as f64).round() as usize;
        let choices = match method {
            Method::FromScratch => FROM_SCRATCH.map(enough),
            Method::FineTune => FINE_TUNING.map(enough),
            Method::HeadFirst if !sets.chooses => [0, 0],
            Method::HeadFirst => [paying.clamp(1, HEAD_FIRST[0]), HEAD_FIRST[1]],
        };
        let rate = match (recipe.rate, method) {
            (LearningRate::Fixed(rate), _) => rate,
            (_, Method::FromScratch) => architecture.scratch_rate(),
            _ => architecture.fine_tuning_rate(),
        };
        let first_pass = if method == Method::HeadFirst { sets.head_images().len() } else { 0 };
        let epochs = recipe.epochs.unwrap_or(choices[usize::from(recipe.time.is_some())]);
        Self { method, first_pass, epochs, batches, rate, seconds: 0.0 }
    }

    /// Gives up epochs, then batches of each, and last images of the first pass, until the plan takes `seconds`.
    fn within(self, seconds: f64, costs: &Costs, classes: usize) -> Self {
        let fits = |plan: Self| costs.of(&plan) <= seconds;
        if fits(self.clone()) {
            return self;
        }
        let whole_epochs = most(self.epochs, |epochs| fits(Self { epochs, ..self }));
        let shortened = |epochs: usize| Self {
            epochs,
            batches: most(self.batches, |batches| fits(Self { epochs, batches, ..self })).max(1),
            ..self
        };
        // One epoch more, with all of them cut short, uses the time that whole ones would leave over.
        let steps = |plan: &Self| plan.epochs * plan.batches;
        let choices = [whole_epochs + 1, whole_epochs].map(|epochs| shortened(epochs.min(self.epochs)));
        let plan = choices.into_iter().max_by_key(steps).expect("there are two");
        if self.method != Method::HeadFirst || steps(&plan) >= FEWEST_PAYING_STEPS {
            return plan;
        }
        let images = most(self.first_pass, |first_pass| fits(Self { epochs: 0, first_pass, ..self }));
        Self { epochs: 0, first_pass: images.max(FEWEST_OF_A_CLASS * classes).min(self.first_pass), ..self }
    }

    pub fn phases(&self) -> Vec<Phase> {
        let [frozen, everything] = Phase::fine_tune(self.epochs, self.rate);
        match self.method {
            Method::FromScratch => vec![Phase::new(self.epochs, self.rate, Schedule::ONE_CYCLE)],
            Method::FineTune => vec![frozen, everything],
            Method::HeadFirst if self.epochs == 0 => {
                vec![everything.training(Trainable::Head(Freeze::Fixed))]
            }
            Method::HeadFirst => vec![Phase { trainable: None, ..everything }],
        }
    }

    /// Says what was chosen, and how much longer it should take after `spent` seconds.
    pub fn announce(&self, recipe: &Recipe, start: &Start, sets: &Sets, spent: f64) {
        let Self { first_pass, epochs, batches, rate, .. } = self;
        let train = &sets.fitted.train;
        let short =
            if *batches < train.batch_count() { format!(" of {batches} batches each") } else { "".into() };
        let schedule = format!("{epochs}{short}, in batches of {}, rate {rate:.1e}", train.batch_size());
        let what = match (start, self.method) {
            (Start::Random(architecture), _) => {
                format!("training {architecture} from scratch: epochs {schedule}")
            }
            (Start::Pretrained(weights), Method::HeadFirst) => {
                let all = sets.head_images().len();
                let images = if *first_pass < all {
                    format!("about {first_pass} of the {all}")
                } else {
                    all.to_string()
                };
                let head =
                    format!("fitting a head on {}, from one pass over {images} images", weights.origin);
                if *epochs == 0 { head } else { format!("{head}; then fine-tuning: epochs {schedule}") }
            }
            (Start::Pretrained(weights), _) => {
                format!("fine-tuning {}: epochs 1 + {schedule}", weights.origin)
            }
        };
        let processes = Team::current().size();
        let team = if processes > 1 { format!(" in each of {processes} processes") } else { "".into() };
        recipe.note(format!("{what}, on {}{team}", Device::current()));
        if self.method == Method::HeadFirst && *epochs == 0 && !recipe.head_only && recipe.epochs != Some(0) {
            let (lack, remedy) = if sets.chooses || recipe.epochs.is_some() {
                ("time", "give more (--time)")
            } else {
                ("data", "give --epochs to have it anyway")
            };
            recipe.note(format!(
                "there is too little {lack} for fine-tuning to pay, so its settings have no effect; {remedy}"
            ));
        }
        let over = recipe.time.filter(|time| self.seconds > time.as_secs_f64());
        let over = if over.is_some() {
            "; the whole run will be over the time given, but no less gives a model"
        } else {
            ""
        };
        recipe.note(format!("expected to take another {}{over}", clock((self.seconds - spent).max(0.0))));
    }
}

/// The largest number up to `limit` that `fits`, or 0. All smaller ones must fit too.
fn most(limit: usize, fits: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, limit);
    while low < high {
        let middle = high - (high - low) / 2;
        if fits(middle) { low = middle } else { high = middle - 1 }
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;

    const COSTS: Costs = Costs {
        pace: Pace { predicting: 0.01, training: 0.04 },
        spent: 5.0,
        batch_size: 32,
        scored_each_epoch: 500,
        scored_at_the_end: 1500,
    };

    fn plan(method: Method, first_pass: usize) -> Plan {
        Plan { method, first_pass, epochs: 10, batches: 150, rate: 1e-3, seconds: 0.0 }
    }

    #[test]
    fn every_budget_is_kept_and_nearly_used_up() {
        for whole in [plan(Method::HeadFirst, 5300), plan(Method::FineTune, 0), plan(Method::FromScratch, 0)]
        {
            for seconds in (130..2000).step_by(37).map(f64::from) {
                let cost = COSTS.of(&whole.clone().within(seconds, &COSTS, 37));
                assert!((0.9 * seconds..=seconds).contains(&cost), "{whole:?}: {cost} of {seconds}");
            }
        }
    }

    #[test]
    fn a_short_budget_gives_up_fine_tuning_and_then_images() {
        let within = |seconds| {
            let Plan { epochs, first_pass, .. } = plan(Method::HeadFirst, 5300).within(seconds, &COSTS, 37);
            (epochs, first_pass)
        };
        assert_eq!([1e4, 100.0, 42.001, 1.0].map(within), [(10, 5300), (0, 5300), (0, 2000), (0, 370)]);
    }
}
