//! Which images train and which validate.

mod draw;
mod groups;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

pub(crate) use draw::{Draw, count};
pub use groups::GroupBy;
pub(crate) use groups::Groups;

use crate::error::require;
use crate::source::truth;
use crate::{Error, Item, Result, Set, file};

const DEFAULT_SHARE: f64 = 0.2;

/// Gives the set of an item, or `None` to leave it out.
type Choice = Arc<dyn Fn(&Item) -> Result<Option<Set>> + Send + Sync>;

/// A rule that divides the images into a training and a validation set. A given test set is left alone.
///
/// The default keeps the data's own split if it has one, and is otherwise `Split::random(0.2)`. Random
/// splits keep copies and bursts of photos on one side, and every class in training. Positions count in
/// the order of [`Source::items`](crate::Source::items).
#[derive(Clone)]
pub struct Split {
    rule: Rule,
    seed: Option<u64>,
    stratified: bool,
    pub(crate) group_by: Option<GroupBy>,
}

#[derive(Clone)]
enum Rule {
    Automatic,
    Random { train: Option<f64>, valid: f64 },
    Fold { folds: usize, fold: usize },
    Last(f64),
    Nothing,
    Positions { valid: HashSet<usize>, length: Option<usize> },
    Chosen(Choice),
}

impl Default for Split {
    fn default() -> Self {
        Self::new(Rule::Automatic)
    }
}

impl Split {
    fn new(rule: Rule) -> Self {
        Self { rule, seed: None, stratified: true, group_by: None }
    }

    fn chosen(is_valid: impl Fn(&Item) -> Result<bool> + Send + Sync + 'static) -> Self {
        Self::new(Rule::Chosen(Arc::new(move |item| Ok(Some(side(is_valid(item)?))))))
    }

    /// Validates on a random `share` of the images, rounded down, with the classes in proportion.
    pub fn random(share: f64) -> Self {
        Self::new(Rule::Random { train: None, valid: share })
    }

    /// Trains and validates on random shares of the images, and leaves the rest unused.
    pub fn random_subsets(train: f64, valid: f64) -> Self {
        Self::new(Rule::Random { train: Some(train), valid })
    }

    /// Validates on part number `fold`, from 0, of `folds` random parts.
    pub fn k_fold(folds: usize, fold: usize) -> Self {
        Self::new(Rule::Fold { folds, fold })
    }

    /// Trains on everything, so that there is no validation set.
    pub fn none() -> Self {
        Self::new(Rule::Nothing)
    }

    /// Validates on the last `share` of the images, rounded down.
    pub fn last(share: f64) -> Self {
        Self::new(Rule::Last(share))
    }

    /// Validates on the images at these positions.
    pub fn indices(valid: impl IntoIterator<Item = usize>) -> Self {
        Self::new(Rule::Positions { valid: valid.into_iter().collect(), length: None })
    }

    /// Validates on the images marked true. There must be one mark for each image.
    pub fn mask(is_valid: impl IntoIterator<Item = bool>) -> Self {
        let marks: Vec<bool> = is_valid.into_iter().collect();
        let valid = (0..marks.len()).filter(|&position| marks[position]).collect();
        Self::new(Rule::Positions { valid, length: Some(marks.len()) })
    }

    /// Validates on the images that `is_valid` accepts.
    pub fn with(is_valid: impl Fn(&Item) -> bool + Send + Sync + 'static) -> Self {
        Self::chosen(move |item| Ok(is_valid(item)))
    }

    /// Validates on the images with these file names, or these [names](Item::name) in full.
    pub fn names(valid: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let valid: HashSet<String> = valid.into_iter().map(Into::into).collect();
        Self::with(move |item| {
            valid.contains(&item.name)
                || item.name.rsplit_once('/').is_some_and(|(_, name)| valid.contains(name))
        })
    }

    /// Like [`Split::names`], with one name on each line of a text file.
    pub fn file(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::names(file::read_text(path.as_ref())?.lines().map(str::trim)))
    }

    /// Validates on the rows whose cell in `column` says yes: `1`, `true`, `yes` and the like.
    pub fn column(column: impl Into<String>) -> Self {
        let column = column.into();
        Self::chosen(move |item| {
            let cell = cell(item, &column)?;
            truth(cell).ok_or_else(|| Error::Setting(format!("{item}: {column} is {cell:?}; write 1 or 0")))
        })
    }

    /// Validates on the rows whose cell in `column` is `value`.
    pub fn column_equals(column: impl Into<String>, value: impl Into<String>) -> Self {
        let (column, value) = (column.into(), value.into());
        Self::chosen(move |item| Ok(cell(item, &column)? == value))
    }

    /// Splits by the name of each file's grandparent folder. Other files are left out, and counted.
    pub fn grandparent(train: impl Into<String>, valid: impl Into<String>) -> Self {
        let sets = [(train.into(), Set::Train), (valid.into(), Set::Valid)];
        Self::new(Rule::Chosen(Arc::new(move |item| {
            let folder = item.path().and_then(|path| path.ancestors().nth(2)?.file_name());
            Ok(sets.iter().find(|(name, _)| folder == Some(name.as_ref())).map(|&(_, set)| set))
        })))
    }

    /// Fixes a random split apart from the [block's seed](crate::DataBlock::seed).
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Draws without regard to the classes' proportions.
    pub fn unstratified(mut self) -> Self {
        self.stratified = false;
        self
    }

    /// Keeps each group on one side. A split that is not random and divides a group is refused.
    pub fn group_by(mut self, groups: GroupBy) -> Self {
        self.group_by = Some(groups);
        self
    }

    pub(crate) fn holds_out(&self) -> bool {
        !matches!(self.rule, Rule::Nothing)
    }

    /// Whether images are left out at random, as opposed to being missed by the rule.
    pub(crate) fn subsamples(&self) -> bool {
        matches!(self.rule, Rule::Random { train: Some(_), .. })
    }

    /// The set of each item. Only `usable` items get one, and a random rule keeps `groups` whole.
    pub(crate) fn assign(
        &self,
        items: &[Item],
        usable: &[usize],
        groups: &mut Groups,
        seed: u64,
    ) -> Result<Vec<Option<Set>>> {
        self.check(items.len())?;
        let (test, members): (Vec<usize>, Vec<usize>) =
            usable.iter().partition(|&&position| items[position].set == Some(Set::Test));
        let mut sets = vec![None; items.len()];
        let mut put = |positions: &[usize], set| positions.iter().for_each(|&position| sets[position] = set);
        put(&test, Some(Set::Test));
        put(&members, Some(Set::Train));

        let mut draw = || Draw::new(items, &members, groups, self.seed.unwrap_or(seed), self.stratified);
        let those = |is_valid: &dyn Fn(usize) -> bool| -> Vec<usize> {
            members.iter().copied().filter(|&position| is_valid(position)).collect()
        };
        let valid = match &self.rule {
            Rule::Automatic if items.iter().any(|item| item.set == Some(Set::Valid)) => {
                those(&|position| items[position].set == Some(Set::Valid))
            }
            Rule::Automatic => draw().take(part(DEFAULT_SHARE, members.len()).max(1)),
            Rule::Random { train, valid } => {
                let mut draw = draw();
                let valid = draw.take(part(*valid, members.len()).max(1));
                if let Some(train) = train {
                    put(
                        &draw.take((members.len() - valid.len()).saturating_sub(part(*train, members.len()))),
                        None,
                    );
                }
                valid
            }
            Rule::Fold { folds, fold } => draw().fold(*folds, *fold),
            Rule::Last(share) => members[members.len() - part(*share, members.len())..].to_vec(),
            Rule::Nothing => Vec::new(),
            Rule::Positions { valid, .. } => those(&|position| valid.contains(&position)),
            Rule::Chosen(choice) => {
                for &position in &members {
                    put(&[position], choice(&items[position])?);
                }
                Vec::new()
            }
        };
        put(&valid, Some(Set::Valid));
        Ok(sets)
    }

    fn check(&self, items: usize) -> Result<()> {
        match &self.rule {
            Rule::Random { train: None, valid: share } | Rule::Last(share) => check_share(*share),
            Rule::Random { train: Some(train), valid } => {
                check_share(*train).and(check_share(*valid))?;
                require(train + valid <= 1.0, || format!("shares of {train} and {valid} exceed 1; lower one"))
            }
            Rule::Fold { folds, fold } => require((2..=items).contains(folds) && fold < folds, || {
                format!(
                    "there is no fold {fold} of {folds} in {items} images; use 2 or more folds, counted from 0"
                )
            }),
            Rule::Positions { length: Some(length), .. } => require(*length == items, || {
                format!("the mask has {length} marks for {items} images; give one each")
            }),
            Rule::Positions { valid, .. } => require(valid.iter().all(|&position| position < items), || {
                format!("a validation index is past the {items} images; count from 0")
            }),
            Rule::Automatic | Rule::Nothing | Rule::Chosen(_) => Ok(()),
        }
    }
}

pub(crate) fn check_share(share: f64) -> Result<()> {
    require(share > 0.0 && share < 1.0, || {
        format!("a share of {share} cannot be split off; give one between 0 and 1")
    })
}

/// `share` of `total`, rounded down. The nudge keeps 0.29 of 100 from becoming 28.
pub(crate) fn part(share: f64, total: usize) -> usize {
    (share * total as f64 + 1e-9) as usize
}

fn side(is_valid: bool) -> Set {
    if is_valid { Set::Valid } else { Set::Train }
}

fn cell<'a>(item: &'a Item, column: &str) -> Result<&'a str> {
    item.cell(column).ok_or_else(|| {
        Error::Setting(format!("the data has no column {column:?}; name a column of the label table"))
    })
}
