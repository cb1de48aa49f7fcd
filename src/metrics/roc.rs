//! The area under the receiver operating characteristic.

use super::{Predictions, mean, metric};

metric! {
    /// The chance that an item of a class gets a higher probability for it than an item that is not, averaged
    /// over the classes that have both kinds.
    RocAuc, "roc_auc", HigherIsBetter,
    |predictions| mean((0..predictions.classes()).filter_map(|class| area(predictions, class)))
}

fn area(predictions: &Predictions, class: usize) -> Option<f64> {
    let score = |item| (predictions.probabilities(item)[class], predictions.has(item, class));
    let mut scores: Vec<(f32, bool)> = (0..predictions.items()).map(score).collect();
    scores.sort_by(|first, second| first.0.total_cmp(&second.0));
    let (mut members, mut others, mut wins) = (0.0, 0.0, 0.0);
    for tied in scores.chunk_by(|first, second| first.0 == second.0) {
        let tied_members = tied.iter().filter(|&&(_, is_member)| is_member).count() as f64;
        let tied_others = tied.len() as f64 - tied_members;
        wins += tied_members * (others + tied_others / 2.0);
        members += tied_members;
        others += tied_others;
    }
    (members > 0.0 && others > 0.0).then(|| wins / (members * others))
}
