//! The mean and deviation of each channel.

use serde::{Deserialize, Serialize};

use crate::{Channels, Image, Loader, Result, workers};

/// Statistics of pixels scaled to 0–1, with one entry for each channel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChannelStatistics {
    /// The means.
    pub mean: Vec<f32>,
    /// The standard deviations, of the population. Zero if a channel never varies.
    pub deviation: Vec<f32>,
}

/// The sum and the sum of squares of each channel. Whole numbers make the total independent of its order.
type Sums = [[u128; 2]; 3];

impl Loader {
    /// Exact statistics over every pixel of every image, as validation would see them.
    pub fn statistics(&self) -> Result<ChannelStatistics> {
        let parts = workers::map(&*self.workers, self.indices.chunks(64), 1, |indices| {
            indices
                .iter()
                .try_fold(Sums::default(), |total, &index| Ok(add(total, sums(&*self.corpus.plain(index)?))))
        });
        let total = parts.into_iter().collect::<Result<Vec<Sums>>>()?.into_iter().fold(Sums::default(), add);
        let count = (self.len() * self.preprocess().size.area()) as u128;
        let scaled = |value: f64| (value / count as f64 / 255.0) as f32;
        let (mean, deviation) = total[..self.preprocess().channels.count()]
            .iter()
            .map(|&[sum, squares]| {
                (scaled(sum as f64), scaled(((count * squares - sum * sum) as f64).sqrt()))
            })
            .unzip();
        Ok(ChannelStatistics { mean, deviation })
    }
}

fn sums(image: &Image) -> Sums {
    // A whole number of pixels in either layout, and wide enough to vectorise.
    const LANES: usize = 48;
    let mut total = Sums::default();
    // 65,536 squares of bytes fit in 32 bits.
    for block in image.pixels().chunks(LANES << 16) {
        let (mut values, mut squares) = ([0_u32; LANES], [0_u32; LANES]);
        for chunk in block.chunks(LANES) {
            for ((value, square), &byte) in values.iter_mut().zip(&mut squares).zip(chunk) {
                *value += u32::from(byte);
                *square += u32::from(u16::from(byte).pow(2));
            }
        }
        for lane in 0..LANES {
            let channel = if image.channels() == Channels::Rgb { lane % 3 } else { 0 };
            total[channel][0] += u128::from(values[lane]);
            total[channel][1] += u128::from(squares[lane]);
        }
    }
    total
}

fn add(first: Sums, second: Sums) -> Sums {
    std::array::from_fn(|channel| [0, 1].map(|moment| first[channel][moment] + second[channel][moment]))
}
