//! What must not change between a checkpoint and the rest of its fit.

use serde_json::{Value, json};

use super::{Learner, Phase};
use crate::nn::Module;

/// A longer value, such as a list of classes, is named and not shown.
const LONGEST_SHOWN: usize = 80;

impl<Model: Module> Learner<Model> {
    /// All that can be told of how this learner trains through `phases`.
    pub(super) fn settings(&self, phases: &[Phase]) -> Value {
        let train = self.data.train();
        let remembering = self.callbacks.iter().filter(|callback| callback.memory().is_some());
        let images = self.data.image_source().ok().map(|(loaders, normalization)| {
            json!({
                "training_set": loaders.train.digest(),
                "validation_set": loaders.valid.as_ref().map(|valid| valid.digest()),
                "preprocess": loaders.preprocess(),
                "normalization": normalization,
                "augment": loaders.train.augment(),
                "balanced": loaders.train.is_balanced(),
                "seed": loaders.train.seed(),
            })
        });
        json!({
            "phases": phases,
            "items_in_an_epoch": train.items(),
            "batch_size": train.batch_size(),
            "accumulate": self.accumulation.batches,
            "optimizer": self.optimizer.name(),
            "callbacks_with_a_memory": Vec::from_iter(remembering.map(|callback| callback.name())),
            "train_metrics": self.scores_training,
            "images": images,
        })
    }
}

/// Says where some settings differ, if they do. One that only a later release knows is no difference.
pub(crate) fn differences(before: &Value, now: &Value) -> Option<String> {
    let mut found = Vec::new();
    compare("", before, now, &mut found);
    (!found.is_empty()).then(|| found.join(", "))
}

fn compare(name: &str, before: &Value, now: &Value, found: &mut Vec<String>) {
    let mut part = |key: &str, before, now| {
        compare(format!("{name} {}", key.replace('_', " ")).trim_start(), before, now, found);
    };
    match (before, now) {
        _ if before == now => {}
        // Two variants of an enum share no key.
        (Value::Object(before), Value::Object(now)) if before.keys().any(|key| now.contains_key(key)) => {
            for (key, before) in before {
                now.get(key).into_iter().for_each(|now| part(key, before, now));
            }
        }
        (Value::Array(before), Value::Array(now))
            if before.len() == now.len() && before.iter().all(Value::is_object) =>
        {
            for ((before, now), number) in before.iter().zip(now).zip(1..) {
                part(&number.to_string(), before, now);
            }
        }
        _ => {
            let [before, now] =
                [before, now].map(|value| if value.is_null() { "not set".into() } else { value.to_string() });
            found.push(if before.len().max(now.len()) > LONGEST_SHOWN {
                format!("other {name}")
            } else {
                format!("{name} was {before} and is {now}")
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_difference_is_named_and_a_new_setting_is_none() {
        let before = json!({"batch_size": 8, "ema": null, "phases": [{"rates": {"up_to": 1}}]});
        let now = json!({"batch_size": 9, "ema": 0.5, "phases": [{"rates": {"uniform": 1}}], "new": 1});
        assert_eq!(
            differences(&before, &now).unwrap(),
            r#"batch size was 8 and is 9, ema was not set and is 0.5, phases 1 rates was {"up_to":1} and is {"uniform":1}"#
        );
        assert_eq!(differences(&json!({"seed": 1}), &json!({"seed": 1, "new": 1})), None);
    }
}
