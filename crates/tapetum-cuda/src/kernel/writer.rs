//! Collects a kernel's text and its arguments together, so that they cannot disagree.

use tapetum_graph::Storage;
use tapetum_graph::plan::View;

use super::{ENTRY, Kernel, THREADS};
use crate::layout::{Address, Layout};

/// Below this many elements, positions and the sum of two fit in 32 bits, which divide much faster.
const SHORT_INDICES: usize = 1 << 30;

pub struct Writer<'a> {
    pub layout: &'a Layout,
    /// The elements that each thread takes at a time.
    pub lanes: usize,
    headers: Vec<&'static str>,
    declarations: Vec<String>,
    words: Vec<u64>,
    largest: usize,
}

impl<'a> Writer<'a> {
    /// Starts a kernel that visits `elements`.
    pub fn new(layout: &'a Layout, lanes: usize, elements: usize) -> Self {
        let headers = vec![include_str!("values.cuh")];
        Self { layout, lanes, headers, declarations: Vec::new(), words: Vec::new(), largest: elements }
    }

    pub fn include(&mut self, header: &'static str) {
        self.headers.push(header);
    }

    /// An expression for an argument.
    pub fn word(&mut self, value: usize) -> String {
        self.words.push(value as u64);
        format!("arguments.words[{}]", self.words.len() - 1)
    }

    /// An expression for a size or a stride.
    pub fn index(&mut self, value: usize) -> String {
        self.largest = self.largest.max(value);
        format!("(Index){}", self.word(value))
    }

    /// Expressions for several sizes or strides, as a list of arguments.
    pub fn indices(&mut self, values: &[usize]) -> String {
        values.iter().map(|&value| self.index(value)).collect::<Vec<_>>().join(", ")
    }

    /// The name of a value that is computed once, at the start.
    pub fn constant(&mut self, expression: &str) -> String {
        let name = format!("constant{}", self.declarations.len());
        self.declarations.push(format!("auto {name} = {expression};"));
        name
    }

    pub fn pointer(&mut self, address: Address, element: &str) -> String {
        let (entry, offset) = (self.word(address.entry), self.word(address.offset));
        self.constant(&format!("locate<{element}>(arguments.table, {entry}, {offset})"))
    }

    /// The name of a pointer to a view's first element.
    pub fn start(&mut self, view: &View) -> String {
        let slot = &self.layout.slots[view.slot];
        self.largest = self.largest.max(slot.elements);
        let element = match slot.storage {
            Storage::F32 => "float",
            Storage::Bf16 => "Bf16",
            Storage::U8 => "Byte",
        };
        self.pointer(self.layout.address(view), element)
    }

    /// A kernel that runs `body` once for each value of `kept` below `count`.
    pub fn finish_map(mut self, count: usize, body: &str) -> Kernel {
        let end = self.index(count);
        let body = format!(
            "const Index kept = (Index)blockIdx.x * THREADS + threadIdx.x;\nif (kept >= {end}) return;\n{body}"
        );
        self.finish([count.div_ceil(THREADS), 1], &body)
    }

    pub fn finish(self, grid: [usize; 2], body: &str) -> Kernel {
        let index = if self.largest < SHORT_INDICES { "int" } else { "long long" };
        let text = format!(
            "constexpr int THREADS = {THREADS}, LANES = {};\ntypedef {index} Index;\n{}\n\
             struct Arguments {{ Word* table; Word words[{}]; }};\n\
             extern \"C\" __global__ void __launch_bounds__(THREADS) {}(const Arguments arguments) {{\n\
             {}\n{body}}}\n",
            self.lanes,
            self.headers.join("\n"),
            self.words.len(),
            ENTRY.to_string_lossy(),
            self.declarations.join("\n"),
        );
        Kernel { text, words: self.words, grid }
    }
}
