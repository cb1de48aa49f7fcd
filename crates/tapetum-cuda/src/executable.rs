//! A lowered plan with its kernels loaded, and one run of it.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use cudarc::driver::sys;
use tapetum_graph::plan::Place;
use tapetum_graph::{Buffer, Error};

use crate::Avoid;
use crate::buffer::CudaBuffer;
use crate::compiler::{Compiler, Function};
use crate::driver::{Context, Memory, Replay, Stream};
use crate::handle::{call, lock};
use crate::kernel::THREADS;
use crate::lower::{Launch, Lowered, Work};
use crate::queue::Queue;

/// Fewer launches cost no more one by one than as a graph.
const FEWEST_REPLAYED: usize = 4;

/// The totals of all timed launches that share a name.
#[derive(Clone, Debug, Default)]
pub struct LaunchTime {
    /// How many there were.
    pub calls: usize,
    /// From each launch to the end of a wait for it.
    pub seconds: f64,
    /// The arithmetic of those that are a library's.
    pub flops: f64,
    /// The size of what they read and wrote.
    pub bytes: f64,
}

/// What one plan at a time is queued with.
#[derive(Default)]
pub struct Machine {
    /// All plans share it, since they run in turn.
    arena: Option<Memory>,
    /// The launches by name, while they are being timed.
    pub times: Option<BTreeMap<String, LaunchTime>>,
}

impl Machine {
    fn reserve(&mut self, context: &Arc<Context>, bytes: usize) -> Result<u64, Error> {
        // A smaller one is freed first.
        let arena = self.arena.take().filter(|arena| arena.bytes >= bytes);
        let arena = arena.map_or_else(|| context.allocate(bytes, &context.compute), Ok)?;
        Ok(self.arena.insert(arena).address)
    }
}

/// The first run launches kernels one by one, which lets the libraries set themselves up. A plan that comes
/// back is likely to stay, so the second run records it.
enum History {
    New,
    Ran,
    Recorded { replay: Replay, arena: u64 },
}

pub struct Executable {
    history: Mutex<History>,
    lowered: Lowered,
    /// One for each launch of a generated kernel.
    functions: Vec<Arc<Function>>,
    outputs: Vec<usize>,
    avoid: Avoid,
}

impl Executable {
    pub fn new(
        mut lowered: Lowered,
        outputs: Vec<usize>,
        compiler: &Compiler,
        avoid: Avoid,
    ) -> Result<Self, Error> {
        let texts = lowered.launches.iter_mut().filter_map(|launch| match &mut launch.work {
            Work::Kernel(kernel) => Some(std::mem::take(&mut kernel.text)),
            Work::Library { .. } => None,
        });
        let texts: Vec<_> = texts.collect();
        let functions = compiler.load(&texts.iter().map(String::as_str).collect::<Vec<_>>())?;
        Ok(Self { history: History::New.into(), lowered, functions, outputs, avoid })
    }

    /// Queues the plan, and returns its outputs without waiting for them.
    ///
    /// # Safety
    /// `inputs` are on this GPU, and they and `scalars` have the number, lengths and storages that the plan was
    /// made for. The context is current, and `machine` is the one that guards the libraries' handles.
    pub unsafe fn run(
        self: &Arc<Self>,
        machine: &mut Machine,
        queue: &Arc<Queue>,
        inputs: &[Arc<CudaBuffer>],
        scalars: &[f32],
    ) -> Result<Vec<Arc<dyn Buffer>>, Error> {
        let (context, layout) = (&queue.context, &self.lowered.layout);
        let mut doubts = CudaBuffer::open_doubts(inputs.iter().map(|input| &**input))?;
        let arena = machine.reserve(context, layout.bytes)?;
        let (mut table, mut made) = (vec![0], Vec::new());
        let mut buffers = vec![None; layout.slots.len()];
        for &(number, place) in &layout.listed {
            let slot = &layout.slots[number];
            table.push(if let Place::Input(input) = place {
                buffers[number].insert(inputs[input].clone()).memory.address
            } else {
                let memory = context.allocate(slot.elements * slot.storage.bytes(), &context.compute)?;
                let address = memory.address;
                made.push((number, memory));
                address
            });
        }
        table.extend(scalars.iter().map(|scalar| u64::from(scalar.to_bits())));

        let staging = queue.stage(bytemuck::cast_slice(&table))?;
        let stream = context.compute.raw;
        // SAFETY: the arena starts with room for the table, which names live memory of the planned sizes.
        let queued = unsafe {
            call!(cuMemcpyHtoDAsync_v2(arena, staging.start(), size_of_val(&table[..]), stream))
                .and_then(|()| self.launch(machine, context, arena))
                .and_then(|()| match self.lowered.checks_indices {
                    true => call!(cuMemcpyDtoHAsync_v2(staging.start(), arena, size_of::<u64>(), stream)),
                    false => Ok(()),
                })
        };
        // Even after a failure, what was queued needs its table and its code.
        let written = queue.submit(staging, Some(self.clone()));
        let written = queued.and(written)?;

        doubts.extend(self.lowered.checks_indices.then(|| written.clone()));
        let doubts: Arc<[_]> = doubts.into();
        for (number, memory) in made {
            let (storage, elements) = (layout.slots[number].storage, layout.slots[number].elements);
            let (written, doubts, queue) = (written.clone(), doubts.clone(), queue.clone());
            buffers[number] =
                Some(Arc::new(CudaBuffer { memory, storage, elements, written, doubts, queue }));
        }
        let output = |&slot: &usize| -> Arc<dyn Buffer> {
            buffers[slot].clone().expect("an output is not in the arena")
        };
        Ok(self.outputs.iter().map(output).collect())
    }

    unsafe fn launch(&self, machine: &mut Machine, context: &Arc<Context>, arena: u64) -> Result<(), Error> {
        let (stream, history) = (context.compute.raw, &mut *lock(&self.history));
        // SAFETY: the caller of `run` has promised what each launch needs, and holds the machine.
        unsafe {
            if self.avoid.overlap || machine.times.is_some() {
                context.finish()?;
                let mut start = Instant::now();
                return self.enqueue(arena, stream, &mut |launch| {
                    context.finish()?;
                    if let Some(times) = &mut machine.times {
                        let seconds = start.elapsed().as_secs_f64();
                        let total = times.entry(launch.name.clone()).or_default();
                        total.calls += 1;
                        total.seconds += seconds;
                        total.flops += launch.flops;
                        total.bytes += launch.bytes;
                    }
                    start = Instant::now();
                    Ok(())
                });
            }
            match history {
                _ if self.avoid.graphs || self.lowered.launches.len() < FEWEST_REPLAYED => {}
                History::New => *history = History::Ran,
                History::Recorded { arena: recorded, .. } if *recorded == arena => {}
                History::Ran | History::Recorded { .. } => {
                    let replay = context.capture(|stream| self.enqueue(arena, stream, &mut |_| Ok(())));
                    let advice =
                        |error| format!("recording a CUDA graph: {error}; set TAPETUM_CUDA_AVOID=graphs");
                    *history = History::Recorded {
                        replay: replay.map_err(|error| Error::Device(advice(error)))?,
                        arena,
                    };
                }
            }
            match history {
                History::Recorded { replay, .. } => call!(cuGraphLaunch(replay.raw(), stream)),
                _ => self.enqueue(arena, stream, &mut |_| Ok(())),
            }
        }
    }

    /// Puts every launch on `stream`, and calls `after` with each.
    unsafe fn enqueue(
        &self,
        arena: u64,
        stream: Stream,
        after: &mut dyn FnMut(&Launch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut functions = self.functions.iter();
        for launch in &self.lowered.launches {
            let queued = match &launch.work {
                Work::Kernel(kernel) => {
                    let function = functions.next().expect("one for each kernel").raw;
                    let mut arguments = [&[arena], &kernel.words[..]].concat();
                    let mut parameters = [arguments.as_mut_ptr().cast::<c_void>()];
                    // Too large a grid would need more memory than any GPU has, and the driver refuses it.
                    let [x, y] = kernel.grid.map(|blocks| u32::try_from(blocks).unwrap_or(u32::MAX));
                    let (threads, parameters) = (THREADS as u32, parameters.as_mut_ptr());
                    // SAFETY: the kernel's one parameter is these words, which the driver copies.
                    unsafe {
                        call!(cuLaunchKernel(
                            function,
                            x,
                            y,
                            1,
                            threads,
                            1,
                            1,
                            0,
                            stream,
                            parameters,
                            ptr::null_mut()
                        ))
                    }
                }
                Work::Library { routine, operands, workspace } => {
                    let address = |offset: usize| arena + offset as u64;
                    // SAFETY: lowering has set these parts of the arena aside for it.
                    unsafe { routine.enqueue(operands.map(address), address(*workspace), stream) }
                }
            };
            let named = |error| Error::Device(format!("{}: {error}", launch.name));
            queued.and_then(|()| after(launch)).map_err(named)?;
        }
        Ok(())
    }
}
