//! Gathers nodes into steps.
//!
//! A group stays open, and takes in the element-wise nodes and reductions that read it, until
//! something outside needs one of its values. Then it is closed and becomes the next step. Open
//! groups therefore never depend on each other, and merging them cannot make a cycle.

use std::collections::BTreeMap;

use super::{Call, Instruction, Place, Plan, Slot, Step, View};
use crate::shape::{dense_strides, memory_order, row_major_strides};
use crate::{Graph, Operation, Shape, Storage};

/// Bounds a program, and with it the registers that a device needs.
const MOST_MEMBERS: usize = 48;

#[derive(Clone, Debug)]
enum Location {
    /// Not planned yet, or used up inside its step.
    Nowhere,
    /// One host number, whatever the node's shape.
    Scalar(usize),
    /// In the open group that this node started.
    Open(usize),
    Memory(View),
}

struct Group {
    shape: Shape,
    members: Vec<usize>,
    source: Option<Call>,
    reduced: Option<Shape>,
}

impl Group {
    fn can_merge(&self, other: &Self) -> bool {
        let reduced = match (&self.reduced, &other.reduced) {
            (Some(ours), Some(theirs)) if ours != theirs => return false,
            (ours, theirs) => ours.as_ref().or(theirs.as_ref()),
        };
        let sources = usize::from(self.source.is_some()) + usize::from(other.source.is_some());
        // A source hands out its rows in any order, so only whole columns can be reduced.
        let fastest = memory_order(self.shape.len()).pop();
        let rows = (0..self.shape.len()).filter(|&axis| Some(axis) != fastest && self.shape[axis] > 1);
        self.members.len() + other.members.len() <= MOST_MEMBERS
            && (sources == 0 || sources == 1 && reduced.is_none_or(|axes| rows.eq(axes.iter().copied())))
    }
}

struct Planner<'a> {
    graph: &'a Graph,
    storages: Vec<Storage>,
    locations: Vec<Location>,
    readers: Vec<Vec<usize>>,
    is_output: Vec<bool>,
    open: BTreeMap<usize, Group>,
    plan: Plan,
}

pub(super) fn fuse(graph: &Graph, storages: Vec<Storage>) -> Plan {
    let count = graph.nodes.len();
    let mut planner = Planner {
        graph,
        storages,
        locations: vec![Location::Nowhere; count],
        readers: vec![Vec::new(); count],
        is_output: vec![false; count],
        open: BTreeMap::new(),
        plan: Plan { slots: Vec::new(), steps: Vec::new(), outputs: Vec::new(), arena_bytes: 0 },
    };
    for (position, node) in graph.nodes.iter().enumerate() {
        node.inputs.iter().for_each(|&input| planner.readers[input].push(position));
    }
    graph.outputs.iter().for_each(|&output| planner.is_output[output] = true);
    planner.run()
}

impl Planner<'_> {
    fn run(mut self) -> Plan {
        let (mut inputs, mut scalars) = (0.., 0..);
        for (position, node) in self.graph.nodes.iter().enumerate() {
            match &node.operation {
                Operation::Input(_) => {
                    let view = self.allocate_dense(position);
                    self.plan.slots[view.slot].place = Place::Input(inputs.next().expect("endless"));
                    self.locations[position] = Location::Memory(view);
                }
                Operation::Scalar => {
                    self.locations[position] = Location::Scalar(scalars.next().expect("endless"))
                }
                Operation::Concatenate { axis } => self.concatenate(position, *axis),
                Operation::Reduce { axes, .. } => self.join(position, Some(axes)),
                operation if operation.is_elementwise() => self.join(position, None),
                operation if operation.is_view() => self.view(position),
                _ => self.call(position),
            }
            // Readers then share the copy that the output needs anyway.
            if self.is_output[position] && node.operation.is_view() {
                self.whole_slot(position);
            }
        }
        for &output in &self.graph.outputs {
            let slot = self.whole_slot(output);
            if let Place::Arena(_) = self.plan.slots[slot].place {
                self.plan.slots[slot].place = Place::Output;
            }
            self.plan.outputs.push(slot);
        }
        self.plan
    }

    fn shape(&self, node: usize) -> &Shape {
        &self.graph.nodes[node].signature.shape
    }

    fn allocate(&mut self, node: usize, storage: Storage, strides: Shape) -> View {
        let signature = &self.graph.nodes[node].signature;
        self.plan.slots.push(Slot { storage, elements: signature.elements(), place: Place::Arena(0) });
        View { slot: self.plan.slots.len() - 1, offset: 0, shape: signature.shape.clone(), strides }
    }

    fn allocate_dense(&mut self, node: usize) -> View {
        self.allocate(node, self.storages[node], dense_strides(self.shape(node)))
    }

    /// The instruction that reads a finished node, broadcast to `shape`.
    fn load(&self, node: usize, shape: &[usize]) -> Instruction {
        match &self.locations[node] {
            Location::Scalar(index) => Instruction::Scalar(*index),
            Location::Memory(view) => Instruction::Load(view.expand(shape)),
            other => unreachable!("node {node} is read while {other:?}"),
        }
    }

    fn copy(&mut self, node: usize, target: View) {
        self.finish(node);
        let shape = target.shape.clone();
        let program = vec![self.load(node, &shape), Instruction::Store { value: 0, view: target }];
        self.plan.steps.push(Step::Fused { shape, source: None, reduced: Shape::new(), program });
    }

    /// The node in memory, with `strides` if given and one of `storages`; copied if need be.
    fn require(&mut self, node: usize, strides: Option<Shape>, storages: &[Storage]) -> View {
        self.finish(node);
        if let Location::Memory(view) = &self.locations[node]
            && strides.as_ref().is_none_or(|strides| view.has_strides(strides))
            && storages.contains(&self.plan.slots[view.slot].storage)
        {
            return view.clone();
        }
        let storage = Some(self.storages[node]).filter(|own| storages.contains(own)).unwrap_or(storages[0]);
        let view = self.allocate(node, storage, strides.unwrap_or_else(|| dense_strides(self.shape(node))));
        self.copy(node, view.clone());
        view
    }

    /// A slot that holds the node densely, and nothing else.
    fn whole_slot(&mut self, node: usize) -> usize {
        let mut view = self.require(node, Some(dense_strides(self.shape(node))), &[self.storages[node]]);
        if self.plan.slots[view.slot].elements != self.graph.nodes[node].signature.elements() {
            view = self.allocate_dense(node);
            self.copy(node, view.clone());
        }
        self.locations[node] = Location::Memory(view.clone());
        view.slot
    }

    fn view(&mut self, position: usize) {
        let node = &self.graph.nodes[position];
        let input = node.inputs[0];
        self.finish(input);
        self.locations[position] = match &self.locations[input] {
            Location::Memory(view) => Location::Memory(view.apply(&node.operation).unwrap_or_else(|| {
                let copy =
                    self.require(input, Some(row_major_strides(self.shape(input))), &[self.storages[input]]);
                copy.apply(&node.operation).expect("a row-major value takes any shape")
            })),
            scalar => scalar.clone(),
        };
    }

    fn concatenate(&mut self, position: usize, axis: usize) {
        let (whole, mut start) = (self.allocate_dense(position), 0);
        for &input in &self.graph.nodes[position].inputs {
            let length = self.shape(input)[axis];
            self.copy(input, whole.slice(axis, start, length));
            start += length;
        }
        self.locations[position] = Location::Memory(whole);
    }

    fn call(&mut self, position: usize) {
        use Operation::{Convolution, Gather, MatrixProduct, ScatterAdd, TransposedConvolution, Uniform};
        let node = &self.graph.nodes[position];
        let operation = node.operation.clone();
        let inputs = node.inputs.iter().enumerate().map(|(operand, &input)| {
            let storages: &[Storage] = match (&operation, operand) {
                (Uniform(_), _) => &[Storage::U8],
                (Gather { .. }, 0) => &[Storage::F32, Storage::Bf16, Storage::U8],
                (Convolution { .. } | TransposedConvolution { .. } | MatrixProduct | Gather { .. }, 1)
                | (ScatterAdd { .. }, _) => &[Storage::F32],
                _ => &[Storage::F32, Storage::Bf16],
            };
            let any_strides = operation == MatrixProduct && operand == 1;
            self.require(input, (!any_strides).then(|| dense_strides(self.shape(input))), storages)
        });
        let call = Call { inputs: inputs.collect(), operation };
        let shape = node.signature.shape.clone();
        let whole = match call.operation {
            Gather { .. } => Some(self.plan.slots[call.inputs[0].slot].storage),
            ScatterAdd { .. } | Uniform(_) | Operation::ConvolutionWeightGradient { .. } => {
                Some(Storage::F32)
            }
            Operation::Attention { .. } | Operation::AttentionGradient { .. } => {
                Some(self.storages[position])
            }
            _ => None,
        };
        if let Some(storage) = whole {
            let output = self.allocate(position, storage, dense_strides(&shape));
            self.locations[position] = Location::Memory(output.clone());
            self.plan.steps.push(Step::Whole { call, output });
        } else {
            self.open_group(
                position,
                Group { shape, members: vec![position], source: Some(call), reduced: None },
            );
        }
    }

    /// Starts a group with an element-wise node or a reduction, and merges its inputs' groups in.
    fn join(&mut self, position: usize, axes: Option<&Shape>) {
        let inputs = &self.graph.nodes[position].inputs;
        let shape = self.shape(if axes.is_some() { inputs[0] } else { position }).clone();
        for &input in inputs {
            if *self.shape(input) != shape
                || matches!(self.graph.nodes[input].operation, Operation::Reduce { .. })
            {
                self.finish(input);
            }
        }
        let reduced = axes.map(|axes| axes.iter().copied().filter(|&axis| shape[axis] > 1).collect());
        let mut group = Group { shape, members: vec![position], source: None, reduced };
        for &input in inputs {
            let Location::Open(key) = self.locations[input] else { continue };
            match self.open.remove(&key) {
                Some(other) if group.can_merge(&other) => {
                    group.members.extend(other.members);
                    group.source = group.source.or(other.source);
                    group.reduced = group.reduced.or(other.reduced);
                }
                Some(other) => self.close(other),
                // Merged already, for another input.
                None => {}
            }
        }
        group.members.sort_unstable();
        self.open_group(position, group);
    }

    fn open_group(&mut self, key: usize, group: Group) {
        group.members.iter().for_each(|&member| self.locations[member] = Location::Open(key));
        self.open.insert(key, group);
    }

    /// Closes the node's group, if it is in an open one.
    fn finish(&mut self, node: usize) {
        if let Location::Open(key) = self.locations[node] {
            let group = self.open.remove(&key).expect("open nodes have a group");
            self.close(group);
        }
    }

    fn close(&mut self, group: Group) {
        let mut program = Vec::new();
        let mut values = BTreeMap::new();
        for &member in &group.members {
            let node = &self.graph.nodes[member];
            let mut operands = |program: &mut Vec<_>| -> Shape {
                let value = |&input: &usize| {
                    *values.entry(input).or_insert_with(|| {
                        program.push(self.load(input, &group.shape));
                        program.len() - 1
                    })
                };
                node.inputs.iter().map(value).collect()
            };
            let instruction = match node.operation {
                Operation::Reduce { reduction, .. } => {
                    let value = operands(&mut program)[0];
                    let view = self.allocate(member, Storage::F32, dense_strides(&node.signature.shape));
                    program.push(Instruction::Reduce { reduction, value, slot: view.slot });
                    self.locations[member] = Location::Memory(view);
                    continue;
                }
                ref operation if operation.is_elementwise() => {
                    Instruction::Apply { operation: operation.clone(), operands: operands(&mut program) }
                }
                _ => Instruction::Source,
            };
            let value = program.len();
            values.insert(member, value);
            program.push(instruction);
            self.locations[member] = Location::Nowhere;
            if self.is_output[member]
                || self.readers[member].iter().any(|reader| !group.members.contains(reader))
            {
                let view = self.allocate_dense(member);
                program.push(Instruction::Store { value, view: view.clone() });
                self.locations[member] = Location::Memory(view);
            }
        }
        let reduced = group.reduced.unwrap_or_default();
        self.plan.steps.push(Step::Fused { shape: group.shape, source: group.source, reduced, program });
    }
}
