//! What would make the reported figure misleading, or the model poor.

use std::collections::HashMap;

use super::{Fingerprint, Relatives};
use crate::{Classes, Item, Loader, Preprocess, Problem, ProblemKind, Resize, Set};

/// The ratio of the largest class to the smallest from which plain accuracy says little about the small one.
const IMBALANCE: usize = 5;

/// Copies and bursts, given the set of each item.
pub(crate) fn leaks(
    items: &[Item],
    sets: &[Option<Set>],
    fingerprints: &[Option<Fingerprint>],
    relatives: &mut Relatives,
) -> Vec<Problem> {
    let mut problems = Vec::new();
    let hash = |index: usize| fingerprints[index].as_ref().map(|fingerprint| fingerprint.hash);
    for mut copies in relatives.copies.gather((0..items.len()).filter(|&index| sets[index].is_some())) {
        // A training image comes first, so that the finding is about the held-out one.
        copies.sort_by_key(|&index| sets[index]);
        let first = copies[0];
        for &copy in &copies[1..] {
            let likeness = if hash(copy) == hash(first) { "an exact" } else { "a near" };
            // Advice to remove "a copy" of itself could cost the only file.
            let relation = if items[copy].name == items[first].name {
                "a second row for one file".into()
            } else {
                format!("{likeness} copy of {}", items[first])
            };
            let mut report = |kind, rest: &str| {
                problems.push(Problem::new(kind, &items[copy], format!("{relation}{rest}")))
            };
            let labels_agree = items[copy].labels == items[first].labels;
            if !labels_agree {
                let [own, other] = [copy, first].map(|index| items[index].labels.join(", "));
                report(
                    ProblemKind::ConflictingLabels,
                    &format!(", labelled {own:?} here and {other:?} there; correct one"),
                );
            }
            if let Some(set) = sets[first].filter(|&set| Some(set) != sets[copy]) {
                report(
                    ProblemKind::CopyAcrossSplit,
                    &format!(" in the {set} set, which inflates the score; remove one"),
                );
            } else if labels_agree {
                report(ProblemKind::Copy, "; remove one unless the repeat is meant");
            }
        }
    }
    for &(earlier, later) in &relatives.bursts {
        let [seen, held_out] = if sets[earlier] < sets[later] { [earlier, later] } else { [later, earlier] };
        if let Some(set) = sets[seen].filter(|&set| Some(set) != sets[held_out])
            && relatives.copies.leader(seen) != relatives.copies.leader(held_out)
        {
            let message = format!(
                "taken seconds from {} in the {set} set, which inflates the score; move one",
                items[seen]
            );
            problems.push(Problem::new(ProblemKind::BurstAcrossSplit, &items[held_out], message));
        }
    }
    problems
}

/// Images of which the centre crop keeps less than half.
pub(crate) fn heavy_crops(
    items: &[Item],
    fingerprints: &[Option<Fingerprint>],
    preprocess: &Preprocess,
) -> Vec<Problem> {
    let problem = |(item, fingerprint): (&Item, &Option<Fingerprint>)| {
        let size = fingerprint.as_ref().filter(|_| preprocess.resize == Resize::Crop)?.size;
        let kept = 100 * preprocess.size.fit_inside(size).area() / size.area();
        let message = || {
            format!(
                "the crop keeps {kept}% of this {size} image; resize by pad or squish, or give a size of its shape"
            )
        };
        (kept < 50).then(|| Problem::new(ProblemKind::HeavyCrop, item, message()))
    };
    items.iter().zip(fingerprints).filter_map(problem).collect()
}

/// The classes that `loader` has no image of.
pub(crate) fn missing_classes(data: &str, set: Set, loader: &Loader) -> Vec<Problem> {
    let consequence =
        if set == Set::Train { "the model cannot learn it" } else { "the score says nothing about it" };
    let missing = loader.classes().iter().zip(loader.class_counts()).filter(|&(_, count)| count == 0);
    let message = |class| format!("the {set} set has no image of {class:?}, so {consequence}; add some");
    missing.map(|(class, _)| Problem::new(ProblemKind::MissingClass, data, message(class))).collect()
}

/// Pairs such as `Cat` and `cat`, or `1` and `1.0`, which are more often a slip than two classes.
pub(crate) fn similar_classes(data: &str, classes: &Classes) -> Vec<Problem> {
    let mut seen = HashMap::new();
    let problem = |name: &String| {
        let gist = match name.parse::<f64>() {
            Ok(number) => number.to_string(),
            Err(_) => name.to_lowercase().replace(|letter: char| letter.is_whitespace() || letter == '_', ""),
        };
        let earlier = seen.insert(gist, name.clone())?;
        let message =
            format!("{earlier:?} and {name:?} count as two classes; spell them alike if they are one");
        Some(Problem::new(ProblemKind::SimilarClasses, data, message))
    };
    classes.iter().filter_map(problem).collect()
}

pub(crate) fn imbalance(data: &str, train: &Loader) -> Option<Problem> {
    let counts = train.class_counts();
    let present = || counts.iter().zip(train.classes().iter()).filter(|&(&count, _)| count > 0);
    let ((most, largest), (least, smallest)) = (present().max()?, present().min()?);
    let message = format!(
        "training has {most} images of {largest:?} and {least} of {smallest:?}, so always answering {largest:?} scores \
         {}%; read the recall of each class",
        100 * most / train.len()
    );
    (*most >= IMBALANCE * least).then(|| Problem::new(ProblemKind::Imbalance, data, message))
}
