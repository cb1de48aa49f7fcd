//! Gathers, scatters and random numbers.

use tapetum_graph::plan::{Call, Slot, View};
use tapetum_graph::shape::dense_strides;
use tapetum_graph::{Error, Operation, random};

use crate::context::{Context, Operand, run_at};
use crate::executable::Kernel;

/// Elements that make a task worth handing to another thread.
const GRAIN: usize = 1 << 14;

pub fn kernel(call: &Call, output: &View, slots: &[Slot]) -> Box<dyn Kernel> {
    let operand = |view| Operand::new(view, slots);
    let (input, result) = (operand(&call.inputs[0]), operand(output));
    let listed = |axis: usize, whole: &View, scatter| {
        let (indices, count) = (operand(&call.inputs[1]), call.inputs[1].shape[0]);
        let inner = dense_strides(&whole.shape)[axis];
        let outer = whole.shape.iter().product::<usize>() / (whole.shape[axis] * inner);
        Box::new(Listed { input, result, indices, count, whole: [outer, whole.shape[axis], inner], scatter })
    };
    match call.operation {
        Operation::Gather { axis } => listed(axis, &call.inputs[0], false),
        Operation::ScatterAdd { axis, .. } => listed(axis, output, true),
        Operation::Uniform(_) => {
            Box::new(Uniform { key: input, result, elements: slots[output.slot].elements })
        }
        ref other => unreachable!("{other:?} is not a whole step"),
    }
}

/// Moves the runs that a list of indices names out of an array, or adds them into one.
struct Listed {
    input: Operand,
    result: Operand,
    indices: Operand,
    count: usize,
    /// The indexed array's elements before, along and after the axis, in memory order.
    whole: [usize; 3],
    scatter: bool,
}

impl Kernel for Listed {
    unsafe fn run(&self, context: &mut Context) -> Result<(), Error> {
        let [input, result, indices] =
            [self.input, self.result, self.indices].map(|at| context.frame.address::<f32>(at));
        let [outer, size, inner] = self.whole;
        let checked = (0..self.count).map(|entry| Error::check_index((*indices.at(entry)).into(), size));
        let indices = checked.collect::<Result<Vec<_>, _>>()?;
        if self.scatter {
            context.team.run_items(outer, GRAIN / (self.count * inner), |block, _| {
                let sums = std::slice::from_raw_parts_mut(result.at(block * size * inner), size * inner);
                sums.fill(0.0);
                for (entry, index) in indices.iter().enumerate() {
                    let run =
                        std::slice::from_raw_parts(input.at((block * self.count + entry) * inner), inner);
                    sums[index * inner..].iter_mut().zip(run).for_each(|(sum, value)| *sum += value);
                }
            });
        } else {
            let (input, result, inner) =
                (input.cast::<u8>(), result.cast::<u8>(), inner * self.input.storage.bytes());
            context.team.run_items(outer * self.count, 4 * GRAIN / inner, |run, _| {
                let source = input.at((run / self.count * size + indices[run % self.count]) * inner);
                result.at(run * inner).copy_from_nonoverlapping(source, inner);
            });
        }
        Ok(())
    }
}

struct Uniform {
    key: Operand,
    result: Operand,
    elements: usize,
}

impl Kernel for Uniform {
    unsafe fn run(&self, context: &mut Context) -> Result<(), Error> {
        let key = context.frame.address::<[u8; 8]>(self.key).at(0).read();
        let result = context.frame.address::<f32>(self.result);
        context.team.run(self.elements.div_ceil(GRAIN), |task, _| {
            run_at(self.elements, GRAIN, task)
                .for_each(|index| *result.at(index) = random::uniform(key, index));
        });
        Ok(())
    }
}
