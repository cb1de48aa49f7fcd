//! Images that must stay on one side of a split.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use crate::source::Pattern;
use crate::{Error, Item, Result};

type Function = Arc<dyn Fn(&Item) -> String + Send + Sync>;

/// What makes images belong together: one patient, one video, one site.
///
/// Parses from `folder`, from a regular expression with a group, or else from a column's name.
#[derive(Clone)]
pub struct GroupBy(Rule);

#[derive(Clone)]
enum Rule {
    Column(String),
    Pattern(Pattern),
    Function(Function),
}

impl GroupBy {
    /// The same text in a table's column. An empty cell is in no group.
    pub fn column(name: impl Into<String>) -> Self {
        Self(Rule::Column(name.into()))
    }

    /// The same folder.
    pub fn folder() -> Self {
        Self::with(|item| item.name.rsplit_once('/').map_or(".", |(folder, _)| folder).to_owned())
    }

    /// The same first group of `pattern`, which is searched for as in [`Label::regex`](crate::Label::regex).
    pub fn regex(pattern: &str) -> Result<Self> {
        Ok(Self(Rule::Pattern(Pattern::new(pattern)?)))
    }

    /// The same result of `function`. An empty one is in no group.
    pub fn with(function: impl Fn(&Item) -> String + Send + Sync + 'static) -> Self {
        Self(Rule::Function(Arc::new(function)))
    }

    fn key(&self, item: &Item) -> Result<String> {
        match &self.0 {
            Rule::Column(name) => super::cell(item, name).map(str::to_owned),
            Rule::Pattern(pattern) => pattern.find(item).ok_or_else(|| {
                Error::Setting(format!(
                    "{item}: its name does not match the grouping pattern; change the pattern"
                ))
            }),
            Rule::Function(function) => Ok(function(item)),
        }
    }
}

impl FromStr for GroupBy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "folder" => Ok(Self::folder()),
            _ if text.contains('(') => Self::regex(text),
            _ => Ok(Self::column(text)),
        }
    }
}

/// Disjoint sets of item numbers. Each is known by its lowest member.
#[derive(Clone)]
pub(crate) struct Groups {
    parents: Vec<usize>,
}

impl Groups {
    pub fn singletons(count: usize) -> Self {
        Self { parents: (0..count).collect() }
    }

    pub fn len(&self) -> usize {
        self.parents.len()
    }

    pub fn leader(&mut self, mut member: usize) -> usize {
        while self.parents[member] != member {
            self.parents[member] = self.parents[self.parents[member]];
            member = self.parents[member];
        }
        member
    }

    pub fn join(&mut self, first: usize, second: usize) {
        let (first, second) = (self.leader(first), self.leader(second));
        self.parents[first.max(second)] = first.min(second);
    }

    /// Joins the members that share a key.
    pub fn join_equal<Key: std::hash::Hash + Eq>(&mut self, keyed: impl IntoIterator<Item = (usize, Key)>) {
        let mut firsts = HashMap::new();
        for (member, key) in keyed {
            self.join(member, *firsts.entry(key).or_insert(member));
        }
    }

    pub fn join_by(&mut self, rule: &GroupBy, items: &[Item]) -> Result<()> {
        let keys: Vec<String> = items.iter().map(|item| rule.key(item)).collect::<Result<_>>()?;
        self.join_equal(keys.iter().enumerate().filter(|(_, key)| !key.is_empty()));
        Ok(())
    }

    /// `members`, gathered by group, in order of first appearance.
    pub fn gather(&mut self, members: impl IntoIterator<Item = usize>) -> Vec<Vec<usize>> {
        let mut positions = vec![None; self.parents.len()];
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for member in members {
            let position = *positions[self.leader(member)].get_or_insert(groups.len());
            groups.resize_with(groups.len().max(position + 1), Vec::new);
            groups[position].push(member);
        }
        groups
    }
}
