//! The closest sketches to each sketch, in O(n log n) time even when all are alike.
//!
//! Each of a few trees halves the sketches again and again across the line between two of them. Copies fall
//! in one leaf of almost every tree, and only the sketches in a leaf are compared.

use super::likeness::Sketch;
use crate::{Random, Workers, workers};

const TREES: u64 = 4;
const LEAF: usize = 32;

/// A cut is at most this many places from the middle.
const MOST_REACH: usize = 256;

/// Enough to link the copies of one picture, and a bound on the work when nothing tells sketches apart.
const SUSPECTS_PER_IMAGE: usize = 3;

/// Pairs of positions in `sketches` that could be copies, lower first, sorted.
pub(super) fn suspects(sketches: &[Sketch], workers: &dyn Workers) -> Vec<(usize, usize)> {
    let trees = workers::map(workers, 0..TREES, 1, |tree| {
        let mut members: Vec<(i32, u32)> = (0..sketches.len() as u32).map(|member| (0, member)).collect();
        let mut links = Vec::new();
        search(sketches, &mut members, &mut Random::new(0, 0, tree), &mut links);
        links
    });
    let mut links = trees.concat();
    links.sort_unstable();
    links.dedup();
    let closest = links
        .chunk_by(|first, second| first.from == second.from)
        .flat_map(|own| own.iter().take(SUSPECTS_PER_IMAGE));
    let mut pairs: Vec<_> =
        closest.map(|link| (link.from.min(link.to) as usize, link.from.max(link.to) as usize)).collect();
    pairs.sort_unstable();
    pairs.dedup();
    pairs
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Link {
    from: u32,
    distance: u32,
    to: u32,
}

/// `members` are positions in `sketches`, each with room for its place along the current line.
fn search(sketches: &[Sketch], members: &mut [(i32, u32)], random: &mut Random, links: &mut Vec<Link>) {
    let sketch = |member: u32| &sketches[member as usize];
    if members.len() <= LEAF {
        for &(_, from) in members.iter() {
            let first = links.len();
            let others = members.iter().filter(|&&(_, to)| to != from);
            links.extend(others.filter_map(|&(_, to)| {
                Some(Link { from, distance: sketch(from).distance(sketch(to))?, to })
            }));
            links[first..].sort_unstable();
            links.truncate(first + SUSPECTS_PER_IMAGE);
        }
        return;
    }
    let [start, end] = [(); 2].map(|()| sketch(members[random.up_to(members.len() - 1)].1).0);
    let line: [i16; 64] = std::array::from_fn(|cell| i16::from(end[cell]) - i16::from(start[cell]));
    for (place, member) in members.iter_mut() {
        *place =
            sketch(*member).0.iter().zip(line).map(|(&level, step)| i32::from(level) * i32::from(step)).sum();
    }
    let cut = cut_near_middle(members);
    let (lower, upper) = members.split_at_mut(cut);
    search(sketches, lower, random, links);
    search(sketches, upper, random, links);
}

/// Divides `members` by their places, at the widest gap near the middle, which seldom parts two copies. Only
/// the candidates are sorted, so that the work at each level of a tree is linear.
fn cut_near_middle(members: &mut [(i32, u32)]) -> usize {
    let (middle, reach) = (members.len() / 2, (members.len() / 10).min(MOST_REACH));
    let (first, last) = (middle - reach - 1, middle + reach);
    members.select_nth_unstable(last);
    members[..last].select_nth_unstable(first);
    members[first..last].sort_unstable();
    (first + 1..=last).max_by_key(|&cut| members[cut].0 - members[cut - 1].0).unwrap_or(middle)
}
