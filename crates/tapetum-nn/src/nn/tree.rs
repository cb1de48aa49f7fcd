//! A model as a tree of named slots.

use std::borrow::Cow;
use std::collections::HashSet;

use tapetum_tensor::Tensor;

use super::{Parameter, Statistic};

/// Something that may hold parameters. `#[derive(Module)]` implements it, and the methods of
/// [`Module`](trait@super::Module) walk it.
///
/// A field whose weights could not be found does not compile, so it cannot go untrained unseen:
///
/// ```compile_fail,E0277
/// # extern crate tapetum_nn as tapetum;
/// # use tapetum::nn::{Linear, Module};
/// #[derive(Clone, Module)]
/// struct Shared(std::sync::Arc<Linear>);
/// ```
#[diagnostic::on_unimplemented(
    message = "the parameters of `{Self}` cannot be listed",
    note = "add `#[derive(Module)]` to the type, or `#[module(skip)]` to a field that holds no weights"
)]
pub trait Parameters {
    /// What it holds directly.
    fn parts(&self) -> Parts<'_> {
        Parts::Children(Vec::new())
    }

    /// The same as [`parts`](Self::parts), to be changed.
    fn parts_mut(&mut self) -> PartsMut<'_> {
        PartsMut::Children(Vec::new())
    }

    /// Its line in a printed model. Slots, lists and plain values have none.
    fn label(&self) -> Option<String> {
        None
    }
}

/// One level of a model's tree.
pub enum Parts<'a> {
    /// A parameter.
    Parameter(&'a Parameter),
    /// A running statistic.
    Statistic(&'a Statistic),
    /// Fields or items, by name. An empty name adds nothing to the path.
    Children(Vec<(Cow<'static, str>, &'a dyn Parameters)>),
}

/// One level of a model's tree, to be changed.
pub enum PartsMut<'a> {
    /// A parameter.
    Parameter(&'a mut Parameter),
    /// A running statistic.
    Statistic(&'a mut Statistic),
    /// Fields or items, by name. An empty name adds nothing to the path.
    Children(Vec<(Cow<'static, str>, &'a mut dyn Parameters)>),
}

impl Parameters for Parameter {
    fn parts(&self) -> Parts<'_> {
        Parts::Parameter(self)
    }

    fn parts_mut(&mut self) -> PartsMut<'_> {
        PartsMut::Parameter(self)
    }
}

impl Parameters for Statistic {
    fn parts(&self) -> Parts<'_> {
        Parts::Statistic(self)
    }

    fn parts_mut(&mut self) -> PartsMut<'_> {
        PartsMut::Statistic(self)
    }
}

impl Parts<'_> {
    /// The tensor in a slot.
    pub(crate) fn value(&self) -> Option<Tensor> {
        match self {
            Self::Parameter(parameter) => Some(parameter.detach()),
            Self::Statistic(statistic) => Some(statistic.get()),
            Self::Children(_) => None,
        }
    }
}

/// Joins two parts of a dotted path, either of which may be empty.
pub(crate) fn join(parent: &str, child: &str) -> String {
    [parent, if parent.is_empty() || child.is_empty() { "" } else { "." }, child].concat()
}

/// The path of the module that holds the slot at `path`.
pub(crate) fn owner(path: &str) -> &str {
    path.rsplit_once('.').map_or("", |(owner, _)| owner)
}

/// Whether `path` is `ancestor` or lies under it.
pub(crate) fn is_under(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Two slots of one name would share their place in a file and their moments in an optimizer.
fn assert_distinct<'a>(paths: impl Iterator<Item = &'a String>) {
    let mut seen = HashSet::new();
    for path in paths {
        assert!(seen.insert(path), "two weights are named `{path}`; rename or unflatten a field");
    }
}

macro_rules! walk {
    ($function:ident, $parts:ident, $method:ident) => {
        /// Every slot under `root` with its path, in the order of the fields.
        pub(crate) fn $function(root: $parts<'_>) -> Vec<(String, $parts<'_>)> {
            let (mut slots, mut waiting) = (Vec::new(), vec![(String::new(), root)]);
            while let Some((path, parts)) = waiting.pop() {
                match parts {
                    $parts::Children(children) => waiting.extend(
                        children.into_iter().rev().map(|(name, child)| (join(&path, &name), child.$method())),
                    ),
                    slot => slots.push((path, slot)),
                }
            }
            assert_distinct(slots.iter().map(|(path, _)| path));
            slots
        }
    };
}

walk!(slots, Parts, parts);
walk!(slots_mut, PartsMut, parts_mut);

/// A part of a model that has a [label](Parameters::label).
pub(crate) struct Layer {
    /// The path from the root.
    pub path: String,
    /// The path from the layer that holds it.
    pub name: String,
    pub label: String,
    /// The number of layers above it, without the root.
    pub depth: usize,
}

/// Every layer under `root`, each before those that it holds.
pub(crate) fn layers(root: Parts) -> Vec<Layer> {
    fn add(layers: &mut Vec<Layer>, parts: Parts, parent: &str, prefix: &str, depth: usize) {
        let Parts::Children(children) = parts else { return };
        for (name, child) in children {
            let name = join(prefix, &name);
            match child.label().filter(|_| !name.is_empty()) {
                Some(label) => {
                    let path = join(parent, &name);
                    layers.push(Layer { path: path.clone(), name, label, depth });
                    add(layers, child.parts(), &path, "", depth + 1);
                }
                // A list is no layer, so its name goes in front of those of its items.
                None => add(layers, child.parts(), parent, &name, depth),
            }
        }
    }

    let mut layers = Vec::new();
    add(&mut layers, root, "", "", 0);
    layers
}
