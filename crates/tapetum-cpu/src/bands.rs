//! Drives the kernels that work on each channel by itself: pools and depthwise convolutions.

use std::ops::Range;

use tapetum_graph::{Error, Window};

use crate::ahead::Ahead;
use crate::context::{Context, Worker, run_at};
use crate::fused::{Program, Rows};
use crate::simd::LANES;

/// The channels that a band holds at most.
const CHUNK: usize = 64;

/// The size of a batch of images, which memory holds channels last.
#[derive(Clone, Copy, Debug)]
pub struct Images {
    pub batch: usize,
    pub channels: usize,
    pub height: usize,
    pub width: usize,
}

impl Images {
    pub fn new(shape: &[usize]) -> Self {
        Self { batch: shape[0], channels: shape[1], height: shape[2], width: shape[3] }
    }

    pub fn pixels(&self) -> usize {
        self.batch * self.height * self.width
    }

    /// The elements of some lines of an image.
    pub fn lines(&self, image: usize, lines: Range<usize>) -> Range<usize> {
        self.pixel(image, lines.start, 0) * self.channels..self.pixel(image, lines.end, 0) * self.channels
    }

    /// The number of a pixel in the batch.
    #[inline(always)]
    pub fn pixel(&self, image: usize, y: usize, x: usize) -> usize {
        (image * self.height + y) * self.width + x
    }
}

/// For each position along one axis of a result, the taps that feed it and the positions they read.
pub type Reach = Vec<Vec<(usize, usize)>>;

/// The vertical and horizontal reach of a window from `image` to `output`.
pub fn reach(window: &Window, image: Images, output: Images) -> [Reach; 2] {
    [(0, image.height, output.height), (1, image.width, output.width)].map(|(axis, size, outputs)| {
        let tap = |output, tap| Some((tap, window.source(axis, output, tap, size)?));
        (0..outputs)
            .map(|output| (0..window.kernel[axis]).filter_map(|number| tap(output, number)).collect())
            .collect()
    })
}

/// Some lines of one image's result, for some channels.
pub struct Band {
    pub image: usize,
    pub lines: Range<usize>,
    pub channels: Range<usize>,
    /// Where the band goes, pixel after pixel.
    pub target: *mut f32,
    /// The distance between pixels, a whole number of vectors.
    pub stride: usize,
}

/// Has `fill` compute every band of `result`, and runs `program` on each while it is in the cache.
///
/// `reads` queues what some lines of an image need, and `fill` fetches the queue as it goes.
pub unsafe fn run(
    context: &mut Context,
    result: Images,
    program: &Program,
    reads: impl Fn(usize, &Range<usize>, &mut Ahead) + Sync,
    fill: impl Fn(&Band, &mut Worker) + Sync,
) -> Result<(), Error> {
    // An even number of lines, so that few windows of stride 2 straddle two bands.
    let height = (512 / result.width).next_multiple_of(2).max(4).min(result.height);
    let (bands, chunks) = (result.height.div_ceil(height), result.channels.div_ceil(CHUNK));
    let running = program.start(context.frame, &mut context.common.partials, result.batch * bands)?;
    let grain = (1 << 13) / (height * result.width * result.channels.min(CHUNK));
    context.team.run_items(result.batch * bands * chunks, grain, |item, worker| {
        let (part, channels) = (item / chunks, run_at(result.channels, CHUNK, item % chunks));
        let (image, lines) = (part / bands, run_at(result.height, height, part % bands));
        let (count, stride) = (lines.len() * result.width, channels.len().next_multiple_of(LANES));
        let rows = Rows::run(result.pixel(image, lines.start, 0)..result.pixel(image, lines.end, 0));
        let band = Band { image, lines, channels, target: worker.sums.floats(count * stride), stride };
        let mut pass = running.pass(&mut worker.registers);
        pass.begin(band.channels.clone());
        worker.ahead.clear();
        pass.look_ahead(rows, &mut worker.ahead);
        if item % chunks == chunks - 1 && part + 1 < result.batch * bands {
            reads((part + 1) / bands, &run_at(result.height, height, (part + 1) % bands), &mut worker.ahead);
        }
        fill(&band, worker);
        pass.close_gaps(band.target, count, band.channels.len(), stride);
        pass.consume(rows, band.target);
        pass.finish(part);
    });
    running.finish(context.team);
    Ok(())
}
