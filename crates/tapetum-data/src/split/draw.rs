//! Drawing whole groups at random while keeping the classes in proportion.

use std::cmp::Reverse;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Groups;
use crate::{Classes, Item};

/// The items of a random split, as groups in a random order.
///
/// The order comes from a hash of each item's name, so it does not depend on the order of the items, and
/// adding or losing a file moves hardly any other.
pub(crate) struct Draw {
    groups: Vec<Group>,
    stratum_sizes: Vec<usize>,
    class_sizes: Vec<usize>,
}

struct Group {
    members: Vec<usize>,
    /// Members in each stratum that has any. An item's stratum is its rarest class.
    strata: Vec<(usize, usize)>,
    /// Members in each class that has any.
    classes: Vec<(usize, usize)>,
}

impl Draw {
    pub fn new(items: &[Item], members: &[usize], groups: &mut Groups, seed: u64, stratified: bool) -> Self {
        let classes = Classes::sorted(members.iter().flat_map(|&member| &items[member].labels));
        let classes_of =
            |&member: &usize| items[member].labels.iter().filter_map(|label| classes.index_of(label));
        let class_sizes = count(members.iter().flat_map(classes_of), classes.len());
        let stratum_of = |member: &usize| {
            let rarest = classes_of(member).min_by_key(|&class| (class_sizes[class], class));
            rarest.filter(|_| stratified).unwrap_or(classes.len())
        };
        let stratum_sizes = count(members.iter().map(stratum_of), classes.len() + 1);

        let mut shuffled = members.to_vec();
        shuffled.sort_by_cached_key(|&member| xxh3_64_with_seed(items[member].name.as_bytes(), seed));
        let describe = |members: Vec<usize>| Group {
            strata: tally(members.iter().map(stratum_of)),
            classes: tally(members.iter().flat_map(classes_of)),
            members,
        };
        let groups = groups.gather(shuffled).into_iter().map(describe).collect();
        Self { groups, stratum_sizes, class_sizes }
    }

    /// Removes and returns as near to `wanted` items as whole groups allow, but never the last of a class.
    pub fn take(&mut self, wanted: usize) -> Vec<usize> {
        self.take_quotas(self.quotas(wanted), wanted > 0)
    }

    /// The same, wanting `quota(size)` items of each stratum.
    pub fn take_of_each(&mut self, quota: impl Fn(usize) -> usize) -> Vec<usize> {
        self.take_quotas(self.stratum_sizes.iter().map(|&size| quota(size) as isize).collect(), false)
    }

    fn take_quotas(&mut self, mut lacking: Vec<isize>, needs_some: bool) -> Vec<usize> {
        let mut taken = Vec::new();
        for group in std::mem::take(&mut self.groups) {
            // Half the fall in the squared distance from the quotas.
            let gain: isize = group
                .strata
                .iter()
                .map(|&(stratum, size)| size as isize * (2 * lacking[stratum] - size as isize))
                .sum();
            if gain > 0 && self.can_spare(&group) {
                group.strata.iter().for_each(|&(stratum, size)| lacking[stratum] -= size as isize);
                taken.extend(self.release(group));
            } else {
                self.groups.push(group);
            }
        }
        // Groups far larger than the quota all overshoot it, but an empty set is worse.
        if taken.is_empty() && needs_some {
            let spare = (0..self.groups.len()).filter(|&position| self.can_spare(&self.groups[position]));
            if let Some(smallest) = spare.min_by_key(|&position| self.groups[position].members.len()) {
                let group = self.groups.remove(smallest);
                taken = self.release(group);
            }
        }
        taken
    }

    /// Deals the groups into `folds` even parts and returns part number `fold`, less the last of any class.
    pub fn fold(mut self, folds: usize, fold: usize) -> Vec<usize> {
        let mut groups = std::mem::take(&mut self.groups);
        groups.sort_by_key(|group| Reverse(group.members.len()));
        let mut loads = vec![vec![0; self.stratum_sizes.len()]; folds];
        let mut totals = vec![0; folds];
        let mut taken = Vec::new();
        for group in groups {
            let crowding = |part: usize| -> usize {
                group.strata.iter().map(|&(stratum, size)| size * loads[part][stratum]).sum()
            };
            let part = (0..folds).min_by_key(|&part| (crowding(part), totals[part])).unwrap_or_default();
            group.strata.iter().for_each(|&(stratum, size)| loads[part][stratum] += size);
            totals[part] += group.members.len();
            if part == fold && self.can_spare(&group) {
                taken.extend(self.release(group));
            }
        }
        taken
    }

    fn can_spare(&self, group: &Group) -> bool {
        group.classes.iter().all(|&(class, size)| size < self.class_sizes[class])
    }

    fn release(&mut self, group: Group) -> Vec<usize> {
        group.classes.iter().for_each(|&(class, size)| self.class_sizes[class] -= size);
        group.strata.iter().for_each(|&(stratum, size)| self.stratum_sizes[stratum] -= size);
        group.members
    }

    /// Shares `wanted` among the strata by largest remainder, first to those that would get nothing.
    fn quotas(&self, wanted: usize) -> Vec<isize> {
        let sizes = &self.stratum_sizes;
        let total = sizes.iter().sum::<usize>().max(1);
        let mut quotas: Vec<usize> = sizes.iter().map(|size| size * wanted / total).collect();
        let mut open: Vec<usize> =
            (0..sizes.len()).filter(|&stratum| quotas[stratum] + 1 < sizes[stratum]).collect();
        open.sort_by_key(|&stratum| (quotas[stratum] > 0, Reverse(sizes[stratum] * wanted % total)));
        let left_over = wanted - quotas.iter().sum::<usize>();
        open.into_iter().take(left_over).for_each(|stratum| quotas[stratum] += 1);
        quotas.into_iter().map(|quota| quota as isize).collect()
    }
}

/// How often each number below `length` occurs.
pub(crate) fn count(values: impl Iterator<Item = usize>, length: usize) -> Vec<usize> {
    let mut counts = vec![0; length];
    values.for_each(|value| counts[value] += 1);
    counts
}

/// Each distinct value, with how often it occurs.
fn tally(values: impl Iterator<Item = usize>) -> Vec<(usize, usize)> {
    let mut values: Vec<usize> = values.collect();
    values.sort_unstable();
    values.chunk_by(PartialEq::eq).map(|run| (run[0], run.len())).collect()
}
