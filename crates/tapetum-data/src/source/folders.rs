//! Images whose folders give their class, their set, or both.

use std::collections::BTreeSet;
use std::path::Path;

use super::item::Origin;
use super::listing::relative_name;
use crate::{Error, Item, Label, Listing, Problem, ProblemKind, Result, Set, Source};

/// Reads `[set/]class/…/file`, or any files at all if a `label` rule is given.
pub(super) fn read(root: &Path, label: Option<&Label>) -> Result<Source> {
    let listing = Listing::folder(root)?.require_images(root)?;
    let names: Vec<String> = listing.images.iter().map(|path| relative_name(path, root)).collect();
    let sets = SetFolders::recognise(&names);
    let mut source = Source { ignored: listing.ignored, problems: listing.problems, ..Source::empty(root) };

    for (path, name) in listing.images.into_iter().zip(names) {
        let (set, below_set) = match (&sets, name.split_once('/')) {
            (Some(sets), Some((folder, rest))) => (sets.set_of(folder), rest),
            _ => (None, name.as_str()),
        };
        let class = below_set.split_once('/').map(|(class, _)| class.to_owned());
        let mut item = Item { set, ..Item::new(name, Origin::File(path.clone()), Vec::from_iter(class)) };
        if let Some(label) = label {
            item.labels = label.of(&item);
        }
        if sets.is_some() && set.is_none() {
            let message = "it is outside the train, valid and test folders; move it into one";
            source.problems.push(Problem::new(ProblemKind::Unassigned, &item, message));
        } else if set == Some(Set::Test) && item.labels.is_empty() {
            source.unlabelled.push(path);
        } else {
            source.items.push(item);
        }
    }

    if label.is_none() && source.items.iter().all(|item| item.labels.is_empty()) {
        let message = "the images are not in class folders; make one folder per class, or give a label \
                       regex (--label-regex) or a label table";
        return Err(Error::data(root, message));
    }
    Ok(source)
}

/// The top-level folders of a data set that comes already split.
struct SetFolders {
    /// `training` and `testing` are a pair like `train` and `valid`, unless there is a `valid` too.
    testing_validates: bool,
}

impl SetFolders {
    fn recognise(names: &[String]) -> Option<Self> {
        let folders: BTreeSet<&str> = names.iter().filter_map(|name| Some(name.split_once('/')?.0)).collect();
        let sets: Vec<Set> = folders.iter().filter_map(|folder| Set::from_name(folder)).collect();
        // Beside `car` and `boat`, `train` is a class.
        let is_split = sets.contains(&Set::Train) && (sets.len() > 1 || folders.len() == 1);
        is_split.then(|| Self { testing_validates: !sets.contains(&Set::Valid) })
    }

    fn set_of(&self, folder: &str) -> Option<Set> {
        if self.testing_validates && folder.eq_ignore_ascii_case("testing") {
            return Some(Set::Valid);
        }
        Set::from_name(folder)
    }
}
