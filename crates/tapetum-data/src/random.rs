//! Random numbers that depend on a key and on nothing else.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A stream of random numbers fixed by its key, so the same on any thread and after any resume.
#[derive(Clone, Debug)]
pub struct Random(fastrand::Rng);

impl Random {
    /// The stream of item `index` in `epoch`.
    pub fn new(seed: u64, epoch: u64, index: u64) -> Self {
        let key = [epoch.to_le_bytes(), index.to_le_bytes()];
        Self(fastrand::Rng::with_seed(xxh3_64_with_seed(key.as_flattened(), seed)))
    }

    /// A uniform draw between `low` and `high`.
    pub fn uniform(&mut self, low: f32, high: f32) -> f32 {
        low + (high - low) * self.0.f32()
    }

    /// A draw between `low` and `high`, both positive, whose logarithm is uniform.
    pub fn log_uniform(&mut self, low: f32, high: f32) -> f32 {
        self.uniform(low.ln(), high.ln()).exp()
    }

    /// A whole number from 0 to `most`, both included.
    pub fn up_to(&mut self, most: usize) -> usize {
        self.0.u64(..=most as u64) as usize
    }

    /// True with the given probability.
    pub fn chance(&mut self, probability: f32) -> bool {
        self.0.f32() < probability
    }

    /// Overwrites `bytes` with noise.
    pub fn fill(&mut self, bytes: &mut [u8]) {
        self.0.fill(bytes);
    }

    /// Puts `values` in a random order.
    pub fn shuffle<T>(&mut self, values: &mut [T]) {
        self.0.shuffle(values);
    }
}
