//! The confusion matrix as the rows of a table, in which a run of empty cells is one gap.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::Serialize;

use super::facts::Cell;
use crate::plot::shade;

/// Up to this many classes, the whole matrix can be taken in at once.
const MOST_AT_A_GLANCE: usize = 40;

/// With more, the page leads with this many of them.
const EXCERPT: usize = 24;

/// Beyond either, the whole matrix would swell the page, and only the table beside it has it.
const MOST_CLASSES: usize = 400;
const MOST_CELLS: usize = 30_000;

#[derive(Serialize)]
pub(super) struct Matrices<'a> {
    excerpt: Option<Vec<Row<'a>>>,
    whole: Option<Vec<Row<'a>>>,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    cells: Vec<Shaded>,
    /// The empty cells after the last.
    gap: usize,
}

#[derive(Serialize)]
struct Shaded {
    /// The empty cells before it.
    gap: usize,
    /// Its place among the facts' cells.
    number: usize,
    count: usize,
    colour: String,
    is_dark: bool,
}

/// The places of the cells off the diagonal, the fullest first.
pub(super) fn most_confused(cells: &[Cell]) -> Vec<usize> {
    let mut wrong = Vec::from_iter((0..cells.len()).filter(|&at| cells[at].actual != cells[at].predicted));
    wrong.sort_by_key(|&at| Reverse(cells[at].count));
    wrong
}

pub(super) fn matrices<'a>(cells: &[Cell], names: &'a [String]) -> Matrices<'a> {
    // In the order of the pairs, so that classes which are taken for each other tend to be neighbours.
    let mut confused = Vec::new();
    for cell in most_confused(cells).into_iter().map(|at| &cells[at].confusion) {
        for class in [cell.actual, cell.predicted] {
            if confused.len() < EXCERPT && !confused.contains(&class) {
                confused.push(class);
            }
        }
    }
    let fits = names.len() <= MOST_CLASSES && cells.len() <= MOST_CELLS;
    Matrices {
        excerpt: (names.len() > MOST_AT_A_GLANCE && !confused.is_empty())
            .then(|| rows(cells, names, &confused)),
        whole: fits.then(|| rows(cells, names, &Vec::from_iter(0..names.len()))),
    }
}

/// The rows and columns of `classes`, in that order.
fn rows<'a>(cells: &[Cell], names: &'a [String], classes: &[usize]) -> Vec<Row<'a>> {
    let columns: HashMap<usize, usize> = classes.iter().copied().zip(0..).collect();
    let row = |&class: &usize| {
        let start = cells.partition_point(|cell| cell.confusion.actual < class);
        let own = start..cells.partition_point(|cell| cell.confusion.actual <= class);
        let total = cells[own.clone()].iter().map(|cell| cell.count).sum();
        let mut shown =
            Vec::from_iter(own.filter_map(|at| Some((*columns.get(&cells[at].confusion.predicted)?, at))));
        shown.sort_unstable();
        let mut filled = 0;
        let shaded = |(column, number): (usize, usize)| {
            let Cell { count, ref confusion, .. } = cells[number];
            let (colour, is_dark) = shade(count, total, confusion.predicted == class);
            let gap = column - std::mem::replace(&mut filled, column + 1);
            Shaded { gap, number, count, colour: format!("#{colour:06x}"), is_dark }
        };
        let cells = shown.into_iter().map(shaded).collect();
        Row { name: &names[class], cells, gap: classes.len() - filled }
    };
    classes.iter().map(row).collect()
}
