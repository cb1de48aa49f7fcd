//! Finds, in any model's graph, the last value that still has a place for each part of the image.

use crate::data::Size;
use crate::graph::{Node, Operation};
use crate::{Tensor, Trace};

/// Tokens that stand before a transformer's patches: one for the class, and perhaps some registers.
const MOST_EXTRA_TOKENS: usize = 16;

/// The value that Grad-CAM weighs.
#[derive(Clone, Copy, Debug)]
pub(super) struct FeatureMap {
    /// Its node.
    pub position: usize,
    /// Its places across and down.
    pub grid: Size,
    layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    ChannelsFirst,
    ChannelsLast,
    Tokens,
}

impl FeatureMap {
    /// The last grid of features that every path from `batch` to the output passes through.
    ///
    /// A transformer's head may read its class token alone, which leaves the last patches without a gradient.
    /// There it is the last grid that every path to the last attention passes through.
    pub fn find(trace: &Trace, batch: &Tensor) -> Option<Self> {
        let (nodes, dominators) = (&trace.graph.nodes, dominators(trace, batch));
        let last_before = |end: usize| {
            let earlier = |&position: &usize| dominators[position].filter(|&next| next != position);
            std::iter::successors(Some(end), earlier).find_map(|position| Self::at(nodes, position))
        };
        let last = last_before(trace.graph.outputs[0])?;
        let is_attention = |node: &Node| {
            node.operation == Operation::MatrixProduct
                && node.inputs.iter().all(|&input| dominators[input].is_some())
        };
        match nodes.iter().rposition(is_attention) {
            Some(attention) if last.layout == Layout::Tokens => last_before(dominators[attention]?),
            _ => Some(last),
        }
    }

    /// The node as a feature map, if it has the grid of the last convolution or pool that left more than a point.
    fn at(nodes: &[Node], position: usize) -> Option<Self> {
        let (channels, grid) = nodes[..=position].iter().rev().find_map(|node| {
            let slides = matches!(node.operation, Operation::Convolution { .. } | Operation::MaxPool(_));
            match node.signature.shape[..] {
                [_, channels, height, width] if slides && height * width > 1 => {
                    Some((channels, Size::new(width, height)))
                }
                _ => None,
            }
        })?;
        let token_counts = grid.area()..=grid.area() + MOST_EXTRA_TOKENS;
        let layout = match nodes[position].signature.shape[..] {
            [_, _, height, width] if Size::new(width, height) == grid => Layout::ChannelsFirst,
            [_, height, width, _] if Size::new(width, height) == grid => Layout::ChannelsLast,
            [_, tokens, features] if features == channels && token_counts.contains(&tokens) => Layout::Tokens,
            _ => return None,
        };
        Some(Self { position, grid, layout })
    }

    /// The value, or its gradient, as `[images, places, channels]`.
    pub fn places(&self, value: &Tensor) -> Tensor {
        let shape = [value.size(0), self.grid.area(), Tensor::INFER];
        match self.layout {
            Layout::ChannelsFirst => value.permute(&[0, 2, 3, 1]).reshape(&shape),
            Layout::ChannelsLast => value.reshape(&shape),
            Layout::Tokens => value.slice(1, value.size(1) - self.grid.area()..),
        }
    }
}

/// For each node that depends on `batch`, the last earlier node on all paths from there. The batch has itself.
fn dominators(trace: &Trace, batch: &Tensor) -> Vec<Option<usize>> {
    let mut inputs = trace.inputs.iter();
    let mut dominators: Vec<Option<usize>> = Vec::new();
    for (position, node) in trace.graph.nodes.iter().enumerate() {
        let meet = |mut first: usize, mut second: usize| {
            while first != second {
                let later = if first > second { &mut first } else { &mut second };
                *later = dominators[*later].expect("both depend on the batch");
            }
            first
        };
        let dominator = match node.operation {
            Operation::Input(_) => inputs.next().filter(|input| input.id() == batch.id()).map(|_| position),
            _ => node.inputs.iter().copied().filter(|&input| dominators[input].is_some()).reduce(meet),
        };
        dominators.push(dominator);
    }
    dominators
}
