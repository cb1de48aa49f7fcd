//! Counter-based random numbers, the same on every device.

/// The `index`-th number of the SplitMix64 sequence that starts at `key`.
pub fn bits(key: u64, index: u64) -> u64 {
    let mut bits = key.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// The element of [`Uniform`](crate::Operation::Uniform) at `index` in memory order.
pub fn uniform(key: [u8; 8], index: usize) -> f32 {
    (bits(u64::from_le_bytes(key), index as u64) >> 40) as f32 / (1 << 24) as f32
}
