//! Runs every format and tile shape on this processor, also those that it would not choose.

use tapetum_graph::random;

use super::{Format, Product, RowBlock, encode_columns, encode_rows};
use crate::InstructionSet;
use crate::simd::{Bf16, Gathered, LANES, PAIR, vectorized};

fn values(seed: u8, count: usize) -> Vec<f32> {
    (0..count).map(|index| random::uniform([seed; 8], index) - 0.5).collect()
}

/// The largest error of a product, over the root of its depth.
fn error(set: InstructionSet, format: Format, wide: bool, [rows, depth, panels]: [usize; 3]) -> f32 {
    let (level, columns, stride) =
        (set.level().unwrap(), panels * LANES, depth.next_multiple_of(PAIR) + PAIR);
    let (left, right, balance) = (values(1, rows * stride), values(2, depth * columns), vec![1.0; stride]);
    let (row_size, panel_size) = (format.row_size(depth), format.panel_size(depth));
    let [mut encoded_left, mut encoded_right, mut sums] =
        [RowBlock::size(rows, row_size), panels * panel_size, rows * columns]
            .map(|size| vec![f32::NAN; size]);
    // SAFETY: each buffer has the size that its layout states.
    unsafe {
        let (block, panel) =
            (RowBlock::new(encoded_left.as_mut_ptr(), rows, row_size), encoded_right.as_mut_ptr());
        for row in 0..rows {
            let (source, target) = (left.as_ptr().add(row * stride), block.row(row));
            match format {
                Format::F32 => target.copy_from(source, depth),
                Format::Bf16 => vectorized!(level, simd => Bf16::copy(simd, source, target.cast(), depth)),
                _ => {}
            }
        }
        if format.is_integer() {
            let sources: Vec<_> = (0..rows).map(|row| (left.as_ptr().add(row * stride), row)).collect();
            encode_rows(level, format, &sources, depth, balance.as_ptr(), block);
        }
        for index in 0..panels {
            encode_columns(
                level,
                format,
                right.as_ptr().add(index * LANES),
                columns,
                depth,
                panel.add(index * panel_size),
            );
        }
        let (left, sums) = (block.left(0..rows), sums.as_mut_ptr());
        let product = Product {
            format,
            depth,
            left,
            right: panel,
            panel_size,
            panels,
            next_right: panel,
            sums,
            sums_stride: columns,
            accumulate: false,
            may_split: wide,
        };
        vectorized!(level, simd => product.run_on(simd, wide, &mut Default::default()));
    }
    let exact = |index: usize| {
        (0..depth)
            .map(|k| left[index / columns * stride + k] * right[k * columns + index % columns])
            .sum::<f32>()
    };
    let errors =
        sums.iter().enumerate().map(|(index, sum)| (sum - exact(index)).abs() / (depth as f32).sqrt());
    errors.max_by(f32::total_cmp).unwrap()
}

#[test]
fn every_format_and_tile_multiplies() {
    for set in InstructionSet::available() {
        for (format, tolerance) in [
            (Format::F32, 1e-6),
            (Format::I16, 1e-4),
            (Format::Vnni, 1e-4),
            (Format::Paired, 1e-4),
            (Format::Bf16, 2e-3),
        ] {
            let lacks_vnni = format == Format::Vnni && set != InstructionSet::Avx2Vnni;
            if lacks_vnni || (set, format) == (InstructionSet::Avx512, Format::Bf16) {
                continue;
            }
            for case in 0..70 {
                let sizes = [1 + case % 14, [1, 2, 17, 32, 99][case % 5], 1 + case / 10];
                for wide in [false, true] {
                    let error = error(set, format, wide, sizes);
                    assert!(error < tolerance, "{format:?} {sizes:?} on {set}: {error}");
                }
            }
        }
    }
}
