//! The order in which threads visit a step's elements.

use std::fmt::Write;

use super::writer::Writer;

/// Axes that all of a step's views cross with one stride each.
#[derive(Debug, PartialEq)]
pub struct Axis {
    pub size: usize,
    /// One for each pattern.
    pub strides: Vec<usize>,
}

/// A shape, cut down to the fewest axes. Views with the same strides share a *pattern*, and with it the
/// arithmetic of their offsets.
#[derive(Debug)]
pub struct Iteration {
    /// The axes that the results keep, the fastest first. The fastest axis of all counts whole vectors.
    pub kept: Vec<Axis>,
    /// The axes that are reduced, the fastest first.
    pub reduced: Vec<Axis>,
    /// Whether the fastest axis is reduced.
    pub along: bool,
    /// The elements of a vector.
    pub lanes: usize,
    /// Each pattern's stride between the lanes of a vector.
    pub lane_strides: Vec<usize>,
}

impl Iteration {
    /// Visits `shape` with its axes in `order`, the slowest first, in vectors of at most `most_lanes`.
    pub fn new(
        shape: &[usize],
        order: &[usize],
        reduced: &[usize],
        patterns: &[&[usize]],
        most_lanes: usize,
    ) -> Self {
        let mut axes = order.iter().rev().filter(|&&axis| shape[axis] > 1).peekable();
        let along = axes.peek().is_some_and(|axis| reduced.contains(axis));
        let mut lists: [Vec<Axis>; 2] = Default::default();
        for &axis in axes {
            let list = &mut lists[usize::from(reduced.contains(&axis))];
            let strides: Vec<_> = patterns.iter().map(|strides| strides[axis]).collect();
            match list.last_mut() {
                Some(last) if last.strides.iter().map(|stride| stride * last.size).eq(strides.clone()) => {
                    last.size *= shape[axis];
                }
                _ => list.push(Axis { size: shape[axis], strides }),
            }
        }
        let (mut lanes, mut lane_strides) = (1, vec![1; patterns.len()]);
        if let Some(fastest) = lists[usize::from(along)].first_mut() {
            lanes = widest_vector(fastest.size, most_lanes);
            lane_strides.clone_from(&fastest.strides);
            fastest.size /= lanes;
            fastest.strides.iter_mut().for_each(|stride| *stride *= lanes);
        }
        let [kept, reduced] = lists;
        Self { kept, reduced, along, lanes, lane_strides }
    }

    /// Whether every vector of a view lies in one aligned piece.
    pub fn is_packed(&self, pattern: usize, offset: usize) -> bool {
        let strides = self.kept.iter().chain(&self.reduced).map(|axis| axis.strides[pattern]);
        self.lanes == 1
            || self.lane_strides[pattern] == 1
                && strides.chain([offset]).all(|elements| elements.is_multiple_of(self.lanes))
    }

    /// Statements that turn the counters `kept` and `reduced` into `offset0`, `offset1` and so on.
    pub fn offsets(&self, writer: &mut Writer) -> String {
        let mut text = String::new();
        let mut offsets = vec!["0".to_string(); self.lane_strides.len()];
        for (name, axes) in [("kept", &self.kept), ("reduced", &self.reduced)] {
            let mut rest = name.to_string();
            for (number, axis) in axes.iter().enumerate() {
                let mut coordinate = rest.clone();
                if number + 1 < axes.len() {
                    let size = writer.index(axis.size);
                    coordinate = format!("{name}_at{number}");
                    let _ = writeln!(
                        text,
                        "const Index {name}_rest{number} = {rest} / {size}, {coordinate} = {rest} % {size};"
                    );
                    rest = format!("{name}_rest{number}");
                }
                for (offset, &stride) in offsets.iter_mut().zip(&axis.strides).filter(|pair| *pair.1 > 0) {
                    let _ = write!(offset, " + {coordinate} * {}", writer.index(stride));
                }
            }
        }
        for (pattern, offset) in offsets.iter().enumerate() {
            let _ = writeln!(text, "const Index offset{pattern} = {offset};");
        }
        text
    }
}

/// The number of positions on some axes.
pub fn positions(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.size).product()
}

/// The most lanes that divide `size`. There are few widths, so that there are few kernels.
pub fn widest_vector(size: usize, most_lanes: usize) -> usize {
    [8, 4].into_iter().find(|&lanes| lanes <= most_lanes && size.is_multiple_of(lanes)).unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHAPE: [usize; 4] = [2, 16, 5, 3];
    const ORDER: [usize; 4] = [0, 2, 3, 1];
    const PATTERNS: [&[usize]; 2] = [&[240, 1, 48, 16], &[0, 1, 0, 0]];

    #[test]
    fn dense_images_are_one_axis_of_vectors() {
        let iteration = Iteration::new(&SHAPE, &ORDER, &[], &PATTERNS[..1], 8);
        assert_eq!(iteration.kept, [Axis { size: 60, strides: vec![8] }]);
        assert!(iteration.is_packed(0, 16) && !iteration.is_packed(0, 4));
    }

    #[test]
    fn a_batch_norm_keeps_vectors_of_channels_and_reduces_one_axis_of_pixels() {
        let iteration = Iteration::new(&SHAPE, &ORDER, &[0, 2, 3], &PATTERNS, 8);
        assert_eq!(iteration.kept, [Axis { size: 2, strides: vec![8, 8] }]);
        assert_eq!(iteration.reduced, [Axis { size: 30, strides: vec![16, 0] }]);
        assert!(!iteration.along);
    }

    #[test]
    fn rows_that_start_off_a_vector_are_not_packed() {
        let iteration = Iteration::new(&[3, 8], &[0, 1], &[1], &[&[9, 1]], 4);
        assert!(iteration.along && iteration.lanes == 4 && !iteration.is_packed(0, 0));
    }
}
