//! An ONNX graph under construction.

use std::cell::RefCell;
use std::rc::Rc;

use super::messages::{self, Attribute, Dimension, Element, Graph, signed};
use crate::{Result, Tensor};

/// A value of the graph, by its name.
pub(super) type Value = Rc<str>;

/// Its methods take `&self`, so that their calls can nest as the expression does.
#[derive(Default)]
pub(super) struct Builder {
    graph: RefCell<Graph>,
    module: RefCell<String>,
}

impl Builder {
    /// Starts the names of later values with a module's path, which graph viewers and profilers show.
    pub fn enter(&self, module: &str) {
        self.module.replace(module.into());
    }

    pub fn input(&self, name: &str, element: Element, shape: &[Dimension]) -> Value {
        self.graph.borrow_mut().input.push(messages::value_info(name, element, shape));
        name.into()
    }

    /// States a shape that a runtime could not work out, and that its optimiser needs.
    pub fn declare(&self, value: &Value, shape: &[Dimension]) {
        self.graph.borrow_mut().value_info.push(messages::value_info(value, Element::Float, shape));
    }

    /// Ends the graph with `operator` of `input`, as the floats `name`.
    pub fn finish(self, operator: &str, input: &Value, name: &str, shape: &[Dimension]) -> Graph {
        let mut graph = self.graph.into_inner();
        graph.node.push(messages::node(operator, &[input], &[name], &[]));
        graph.output.push(messages::value_info(name, Element::Float, shape));
        graph
    }

    pub fn apply(&self, operator: &str, inputs: &[&Value]) -> Value {
        self.apply_with(operator, inputs, &[])
    }

    pub fn apply_with(&self, operator: &str, inputs: &[&Value], attributes: &[(&str, Attribute)]) -> Value {
        self.nth_output(operator, inputs, attributes, 0)
    }

    /// Output number `index` of an operator that has several.
    pub fn nth_output(
        &self,
        operator: &str,
        inputs: &[&Value],
        attributes: &[(&str, Attribute)],
        index: usize,
    ) -> Value {
        let name = self.new_name(operator);
        let mut outputs: Vec<Value> = (0..index).map(|unused| format!("{name}.{unused}").into()).collect();
        outputs.push(name.clone());
        let inputs: Vec<&str> = inputs.iter().map(|input| input.as_ref()).collect();
        let outputs: Vec<&str> = outputs.iter().map(Rc::as_ref).collect();
        self.graph.borrow_mut().node.push(messages::node(operator, &inputs, &outputs, attributes));
        name
    }

    pub fn cast(&self, value: &Value, element: Element) -> Value {
        self.apply_with("Cast", &[value], &[("to", Attribute::Integer(element as i64))])
    }

    pub fn concatenate(&self, values: &[&Value], axis: usize) -> Value {
        self.apply_with("Concat", values, &[("axis", Attribute::size(axis))])
    }

    pub fn transpose(&self, value: &Value, axes: &[usize]) -> Value {
        if axes.is_sorted() {
            return value.clone();
        }
        self.apply_with("Transpose", &[value], &[("perm", Attribute::sizes(axes))])
    }

    /// The lengths of the axes from `start` up to, but without, `end`.
    pub fn lengths(&self, value: &Value, start: usize, end: usize) -> Value {
        self.apply_with(
            "Shape",
            &[value],
            &[("start", Attribute::size(start)), ("end", Attribute::size(end))],
        )
    }

    /// `operator` of `value` and a float.
    pub fn with_number(&self, operator: &str, value: &Value, number: f32) -> Value {
        self.apply(operator, &[value, &self.number(number)])
    }

    pub fn number(&self, number: f32) -> Value {
        self.floats(&[number], &[])
    }

    pub fn floats(&self, values: &[f32], shape: &[usize]) -> Value {
        let bytes: Vec<[u8; 4]> = values.iter().map(|value| value.to_le_bytes()).collect();
        self.constant(Element::Float, shape, bytes.as_flattened())
    }

    pub fn tensor(&self, tensor: &Tensor) -> Result<Value> {
        Ok(self.floats(&tensor.to_vec()?, tensor.shape()))
    }

    pub fn integers(&self, values: &[i64]) -> Value {
        let bytes: Vec<[u8; 8]> = values.iter().map(|value| value.to_le_bytes()).collect();
        self.constant(Element::Integer, &[values.len()], bytes.as_flattened())
    }

    pub fn sizes(&self, sizes: &[usize]) -> Value {
        self.integers(&signed(sizes))
    }

    fn constant(&self, element: Element, shape: &[usize], bytes: &[u8]) -> Value {
        let name = self.new_name("constant");
        self.graph.borrow_mut().initializer.push(messages::tensor(&name, element, shape, bytes));
        name
    }

    fn new_name(&self, kind: &str) -> Value {
        let graph = self.graph.borrow();
        format!("{}/{kind}_{}", self.module.borrow(), graph.node.len() + graph.initializer.len()).into()
    }
}
