//! Findings about the data that do not stop a run, but that its owner should hear of.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The kind of a [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ProblemKind {
    /// A damaged, unsupported or inaccessible file. Left out.
    Unreadable,
    /// A table row that names no file, or several. Left out.
    MissingFile,
    /// An image with no label. Left out.
    Unlabelled,
    /// An image whose label is not in the given class list. Left out.
    UnknownClass,
    /// An image that the split puts in no set. Left out.
    Unassigned,
    /// A class with no images in one of the sets.
    MissingClass,
    /// Two classes whose names differ only in letter case, spacing or the spelling of a number.
    SimilarClasses,
    /// Some classes are far larger than others.
    Imbalance,
    /// A held-out image that is a copy of a training image, which inflates the score.
    CopyAcrossSplit,
    /// A held-out photo taken seconds from a training photo by the same camera.
    BurstAcrossSplit,
    /// Copies of one image under different labels.
    ConflictingLabels,
    /// A copy of another image in the same set.
    Copy,
    /// The centre crop discards most of the image.
    HeavyCrop,
}

impl ProblemKind {
    /// Whether the image or row takes no part in training or scoring.
    pub fn is_left_out(self) -> bool {
        self <= Self::Unassigned
    }
}

impl fmt::Display for ProblemKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Unreadable => "unreadable files, left out",
            Self::MissingFile => "rows with no file, left out",
            Self::Unlabelled => "images with no label, left out",
            Self::UnknownClass => "images of an unknown class, left out",
            Self::Unassigned => "images in no set, left out",
            Self::MissingClass => "classes missing from a set",
            Self::SimilarClasses => "classes with almost the same name",
            Self::Imbalance => "class imbalance",
            Self::CopyAcrossSplit => "copies across the split",
            Self::BurstAcrossSplit => "bursts of photos across the split",
            Self::ConflictingLabels => "copies under different labels",
            Self::Copy => "copies within a set",
            Self::HeavyCrop => "images mostly cropped away",
        })
    }
}

/// One finding. Displays as `path: message`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// The file, or the whole data set for a finding about classes.
    pub path: String,
    /// What sort of finding this is.
    pub kind: ProblemKind,
    /// The cause and the remedy.
    pub message: String,
}

impl Problem {
    pub(crate) fn new(kind: ProblemKind, path: impl ToString, message: impl Into<String>) -> Self {
        Self { path: path.to_string(), kind, message: message.into() }
    }

    /// Lines for a terminal: a count of each kind, then up to `examples` of it, indented.
    pub fn summarise(problems: &[Problem], examples: usize) -> Vec<String> {
        let mut kinds: BTreeMap<ProblemKind, Vec<&Problem>> = BTreeMap::new();
        for problem in problems {
            kinds.entry(problem.kind).or_default().push(problem);
        }
        let mut lines = Vec::new();
        for (kind, problems) in kinds {
            lines.push(format!("{kind}: {}", problems.len()));
            lines.extend(problems.iter().take(examples).map(|problem| format!("  {problem}")));
            if examples > 0 && problems.len() > examples {
                lines.push(format!("  and {} more", problems.len() - examples));
            }
        }
        lines
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.path, self.message)
    }
}
