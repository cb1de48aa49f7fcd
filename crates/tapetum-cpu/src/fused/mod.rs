//! Element-wise programs with reductions.
//!
//! A step's elements are seen as rows and columns, and taken one small block at a time. A
//! convolution or pool hands its results over in the same blocks, before they reach memory.

mod access;
mod assemble;
mod compile;
mod functions;
mod interpret;
mod pass;
mod reduce;

use access::Access;
pub use access::Rows;
use interpret::Code;
pub use interpret::TURN;
use reduce::Partials;
use tapetum_graph::{Error, Reduction};

use crate::context::{Context, Frame, Operand, Team, run_at};
use crate::executable::Kernel;
use crate::memory::Scratch;

/// The most elements of a block, and so the most columns that a pass can take.
pub const BLOCK: usize = 1024;

/// Elements that make a task worth handing to another thread.
const GRAIN: usize = 1 << 14;

/// A load or a store, with the register that it goes through when its elements are scattered.
#[derive(Debug)]
struct Transfer {
    access: Access,
    register: usize,
}

#[derive(Debug)]
struct Reducer {
    reduction: Reduction,
    result: Operand,
    /// Where its registers start.
    registers: usize,
}

/// Where a scalar register gets its number.
#[derive(Clone, Copy, Debug)]
enum Number {
    Host(usize),
    Memory(Operand),
}

#[derive(Debug)]
pub struct Program {
    rows: usize,
    columns: usize,
    /// The rows fall into this many equal sets, each reduced by itself.
    sets: usize,
    /// Whether reductions take in the columns too.
    across: bool,
    /// Each with the register that it is spread over.
    numbers: Vec<(Number, usize)>,
    /// Loads that are the same in every row, and so run once for a range of columns.
    constants: Vec<Transfer>,
    loads: Vec<Transfer>,
    stores: Vec<Transfer>,
    codes: Vec<Code>,
    /// What runs on a part's first row, to find the origins of its variances.
    priming: Vec<Code>,
    reducers: Vec<Reducer>,
    /// The floats that all registers take.
    floats: usize,
}

/// A program that is running, with the place for its partial reductions.
#[derive(Clone, Copy)]
pub struct Running<'a> {
    program: &'a Program,
    frame: Frame<'a>,
    partials: Partials,
}

impl Program {
    /// Whether each result comes from one row of one block, and so has no parts to combine.
    fn reduces_single_rows(&self) -> bool {
        self.across && self.sets == self.rows && self.columns <= BLOCK
    }

    /// Prepares to reduce each set of rows in `parts`. Every part must be
    /// [finished](Pass::finish) once for every column.
    pub fn start<'a>(
        &'a self,
        frame: Frame<'a>,
        memory: &mut Scratch,
        parts: usize,
    ) -> Result<Running<'a>, Error> {
        Ok(Running { program: self, frame, partials: Partials::new(self, memory, parts)? })
    }
}

impl Running<'_> {
    /// Combines the parts of each reduction.
    pub unsafe fn finish(self, team: &mut Team) {
        if !self.program.reduces_single_rows() {
            self.partials.combine(self.program, self.frame, team);
        }
    }
}

impl Kernel for Program {
    unsafe fn run(&self, context: &mut Context) -> Result<(), Error> {
        let (width, chunks) = (self.columns.min(BLOCK), self.columns.div_ceil(BLOCK));
        let sets = if self.across { 1 } else { self.sets };
        let set_rows = self.rows / sets;
        let part_rows =
            (GRAIN / width).max(set_rows / 512).next_multiple_of(pass::block_rows(width)).min(set_rows);
        let parts = set_rows.div_ceil(part_rows);
        let reduced_parts = if self.across { self.rows / self.sets * chunks } else { parts };
        let running = self.start(context.frame, &mut context.common.partials, reduced_parts)?;
        let (units, grain) = (sets * parts * chunks, GRAIN.div_ceil(part_rows * width));
        context.team.run(units.div_ceil(grain), |task, worker| {
            let mut pass = running.pass(&mut worker.registers);
            for unit in run_at(units, grain, task) {
                let (part, chunk) = (unit / chunks, unit % chunks);
                let rows = run_at(set_rows, part_rows, part % parts);
                pass.begin(run_at(self.columns, BLOCK, chunk));
                let first = part / parts * set_rows;
                pass.run(Rows::run(first + rows.start..first + rows.end));
                pass.finish(part);
            }
        });
        running.finish(context.team);
        Ok(())
    }
}
