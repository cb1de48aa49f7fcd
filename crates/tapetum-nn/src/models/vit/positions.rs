//! Position embeddings for another grid of patches.

use tapetum_tensor::Tensor;

use super::VitDialect;

/// Resamples `table`, which has one row for each patch of the grid `from`, to the grid `to`.
pub(super) fn resample(table: &Tensor, from: [usize; 2], to: [usize; 2], dialect: VitDialect) -> Tensor {
    // Each round resamples the first axis and then swaps it with the second. Plain matrices stay in `f32`.
    let mut grid = table.reshape(&[from[0], from[1], table.size(-1)]);
    for (from, to) in from.into_iter().zip(to) {
        let taps = if dialect == VitDialect::Timm { antialiased_taps } else { plain_taps };
        let mut weights = vec![0.0; to * from];
        for (output, row) in weights.chunks_mut(from).enumerate() {
            let scale = from as f64 / to as f64;
            taps(row, (output as f64 + 0.5) * scale - 0.5, scale);
        }
        let mixed = Tensor::new(&weights, &[to, from]).matmul(&grid.flatten(1));
        grid = mixed.reshape(&[to, grid.size(1), grid.size(2)]).transpose(0, 1);
    }
    grid.reshape(&[to[0] * to[1], table.size(-1)])
}

/// PyTorch's bicubic interpolation: four taps around `centre`, with the border repeated.
fn plain_taps(row: &mut [f32], centre: f64, _: f64) {
    for step in -1..=2 {
        let tap = centre.floor() + f64::from(step);
        row[tap.clamp(0.0, (row.len() - 1) as f64) as usize] += cubic(tap - centre, -0.75) as f32;
    }
}

/// The same with `antialias=True`, which is Pillow's filter: it widens to shrink, and ends at the border.
fn antialiased_taps(row: &mut [f32], centre: f64, scale: f64) {
    let weight = |tap: usize| cubic((tap as f64 - centre) / scale.max(1.0), -0.5);
    let total: f64 = (0..row.len()).map(weight).sum();
    row.iter_mut().enumerate().for_each(|(tap, share)| *share = (weight(tap) / total) as f32);
}

/// Keys's kernel, whose slope at a distance of 1 is `slope`.
fn cubic(distance: f64, slope: f64) -> f64 {
    match distance.abs() {
        near @ ..1.0 => ((slope + 2.0) * near - (slope + 3.0)) * near * near + 1.0,
        far @ ..2.0 => slope * (far - 1.0) * (far - 2.0) * (far - 2.0),
        _ => 0.0,
    }
}
