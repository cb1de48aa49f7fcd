//! Where an image's label comes from.

use std::path::Path;
use std::sync::Arc;

use regex::Regex;

use crate::error::require;
use crate::{Error, Item, Result};

type Function = Arc<dyn Fn(&Path) -> Vec<String> + Send + Sync>;

/// A rule that labels files, in place of their class folder or their table's label column.
#[derive(Clone)]
pub struct Label(Rule);

#[derive(Clone)]
enum Rule {
    Pattern(Pattern),
    Column(String),
    One(Function),
    Many(Function),
}

impl Label {
    /// The first group of `pattern`, searched for in the file's name. A pattern with a `/` in it is
    /// searched for in the path below the data's folder.
    pub fn regex(pattern: &str) -> Result<Self> {
        Ok(Self(Rule::Pattern(Pattern::new(pattern)?)))
    }

    /// The name of the folder that the file is directly in.
    pub fn parent_folder() -> Self {
        Self::with(|path| Some(path.parent()?.file_name()?.to_string_lossy().into_owned()))
    }

    /// A table's column, in any letter case.
    pub fn column(name: impl Into<String>) -> Self {
        Self(Rule::Column(name.into()))
    }

    /// Whatever `function` makes of the file's path. `None` leaves the file out, and counts it.
    pub fn with(function: impl Fn(&Path) -> Option<String> + Send + Sync + 'static) -> Self {
        Self(Rule::One(Arc::new(move |path| Vec::from_iter(function(path)))))
    }

    /// Any number of labels for each file, which makes the data multi-label.
    pub fn many(function: impl Fn(&Path) -> Vec<String> + Send + Sync + 'static) -> Self {
        Self(Rule::Many(Arc::new(function)))
    }

    pub(super) fn column_name(&self) -> Option<&str> {
        match &self.0 {
            Rule::Column(name) => Some(name),
            _ => None,
        }
    }

    pub(super) fn gives_many(&self) -> bool {
        matches!(self.0, Rule::Many(_))
    }

    pub(super) fn of(&self, item: &Item) -> Vec<String> {
        match &self.0 {
            Rule::Pattern(pattern) => Vec::from_iter(pattern.find(item)),
            Rule::Column(name) => Vec::from_iter(item.cell(name).map(str::to_owned)),
            Rule::One(function) | Rule::Many(function) => function(item.path().unwrap_or(item.name.as_ref())),
        }
    }

    /// Why a file got no label from this rule.
    pub(super) fn miss(&self) -> String {
        match &self.0 {
            Rule::Pattern(Pattern(regex)) => {
                format!("its name does not match `{regex}`; rename it or change the pattern")
            }
            Rule::Column(name) => format!("its {name:?} cell is empty; fill it in"),
            Rule::One(_) | Rule::Many(_) => "the label function gave it no label".to_owned(),
        }
    }
}

/// A regular expression whose first group picks some text out of a file's name.
#[derive(Clone)]
pub(crate) struct Pattern(Regex);

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let regex = Regex::new(pattern).map_err(|error| {
            // The message draws the pattern over several lines, and ends with the cause.
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Error::Setting(format!("`{pattern}` is not a regular expression ({cause}); correct it"))
        })?;
        require(regex.captures_len() > 1, || {
            format!(r"`{pattern}` has no group; put the part to keep in parentheses, as in `(.+)_\d+\.jpg$`")
        })?;
        Ok(Self(regex))
    }

    pub fn find(&self, item: &Item) -> Option<String> {
        let group = |text: &str| Some(self.0.captures(text)?.get(1)?.as_str().to_owned());
        if self.0.as_str().contains('/') {
            // Patterns written for whole paths expect a slash before the name, even in a flat folder.
            group(&item.name).or_else(|| group(&format!("/{}", item.name)))
        } else {
            group(item.name.rsplit('/').next()?)
        }
    }
}
