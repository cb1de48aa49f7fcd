//! Cuts images into tiles, and tiles into blocks.

use super::POSITIONS;
use crate::bands::Images;
use crate::fused::Rows;

/// Up to four by four results.
#[derive(Clone, Copy)]
pub struct Tile {
    image: usize,
    corner: [usize; 2],
    pub size: [usize; 2],
    /// Its number among the tiles of its block that have each kind of position.
    ranks: [Option<u8>; 4],
}

/// 0 for a position that all tiles have; plus 1 in the last row, and plus 2 in the last column.
#[inline(always)]
const fn kind(position: usize) -> usize {
    position / 30 + 2 * (position % 6 / 5)
}

impl Tile {
    /// Its number among the tiles of its block that have `position`, if it has it.
    #[inline(always)]
    pub fn rank(&self, position: usize) -> Option<usize> {
        self.ranks[kind(position)].map(usize::from)
    }

    /// The number of one of its pixels in the batch.
    #[inline(always)]
    pub fn pixel(&self, images: &Images, y: usize, x: usize) -> usize {
        images.pixel(self.image, self.corner[0] + y, self.corner[1] + x)
    }

    /// Its pixels, for a fused program.
    pub fn rows(&self, images: &Images) -> Rows {
        Rows {
            start: self.pixel(images, 0, 0),
            lines: self.size[0],
            length: self.size[1],
            pitch: images.width,
            spacing: 1,
        }
    }

    /// The `SIDE` by `SIDE` pixels from `padding` before the corner. Those outside the image, and
    /// those that only a full tile would read, are `zeros`.
    #[inline(always)]
    pub fn patch<E, const SIDE: usize>(
        &self,
        start: *const E,
        images: &Images,
        padding: [usize; 2],
        zeros: *const E,
    ) -> [[*const E; SIDE]; SIDE] {
        let mut patch = [[zeros; SIDE]; SIDE];
        let [top, left] = [0, 1].map(|axis| self.corner[axis].wrapping_sub(padding[axis]));
        let inside = |first: usize, size: usize| first < size && first + SIDE <= size;
        if self.size == [4, 4] && inside(top, images.height) && inside(left, images.width) {
            let corner = start.wrapping_add(images.pixel(self.image, top, left) * images.channels);
            for (row, pointers) in patch.iter_mut().enumerate() {
                for (column, pointer) in pointers.iter_mut().enumerate() {
                    *pointer = corner.wrapping_add((row * images.width + column) * images.channels);
                }
            }
            return patch;
        }
        for (row, pointers) in patch.iter_mut().enumerate() {
            let y = top.wrapping_add(row);
            for (column, pointer) in pointers.iter_mut().enumerate() {
                let x = left.wrapping_add(column);
                let needed = row + 4 < self.size[0] + SIDE && column + 4 < self.size[1] + SIDE;
                if needed && y < images.height && x < images.width {
                    *pointer = start.wrapping_add(images.pixel(self.image, y, x) * images.channels);
                }
            }
        }
        patch
    }
}

pub struct Block {
    pub tiles: Vec<Tile>,
    /// The pixels of each run of tiles that lie side by side.
    pub strips: Vec<Rows>,
    /// The tiles that have each kind of position.
    counts: [usize; 4],
    /// The sum of the counts before each position.
    pub starts: [usize; POSITIONS + 1],
}

impl Block {
    /// Roughly the elements of `images` that the tiles read.
    pub fn reads(&self, images: &Images) -> std::ops::Range<usize> {
        let (first, last) = (self.tiles[0], self.tiles[self.tiles.len() - 1]);
        first.pixel(images, 0, 0) * images.channels
            ..last.pixel(images, last.size[0], last.size[1]) * images.channels
    }
    /// The tiles that have `position`.
    #[inline(always)]
    pub fn count(&self, position: usize) -> usize {
        self.counts[kind(position)]
    }
}

/// The start and size of each tile along an axis. As many as can be are three long.
fn cuts(length: usize, side: usize) -> Vec<(usize, usize)> {
    let count = length.div_ceil(side);
    let long = length.saturating_sub(3 * count);
    let start = |tile: usize| (3 * tile + tile.min(long)).min(length);
    (0..count).map(|tile| (start(tile), start(tile + 1) - start(tile))).collect()
}

/// The tiles of `result`, of at most `side` pixels each way, in nearly equal blocks of at most `most`.
pub fn blocks(result: &Images, side: usize, most: usize) -> Vec<Block> {
    let (lines, columns) = (cuts(result.height, side), cuts(result.width, side));
    let mut all = Vec::new();
    for image in 0..result.batch {
        for &(y, height) in &lines {
            all.extend(columns.iter().map(|&(x, width)| Tile {
                image,
                corner: [y, x],
                size: [height, width],
                ranks: [None; 4],
            }));
        }
    }
    // An even number of blocks keeps two threads busy to the end.
    let count = Some(all.len().div_ceil(most))
        .filter(|&count| count > 1)
        .map_or(1, |count| count.next_multiple_of(2));
    let size = all.len().div_ceil(count).next_multiple_of(2);
    let block = |tiles: &[Tile]| {
        let strip = |tiles: &[Tile]| Rows {
            length: tiles.iter().map(|tile| tile.size[1]).sum(),
            ..tiles[0].rows(result)
        };
        let strips = tiles.chunk_by(|left, right| left.corner[1] < right.corner[1]).map(strip).collect();
        let mut block = Block { tiles: tiles.to_vec(), strips, counts: [0; 4], starts: [0; POSITIONS + 1] };
        for tile in &mut block.tiles {
            let [tall, wide] = tile.size.map(|size| size == 4);
            for (kind, _) in [true, tall, wide, tall && wide].into_iter().enumerate().filter(|&(_, has)| has)
            {
                tile.ranks[kind] = Some(block.counts[kind].try_into().expect("blocks are small"));
                block.counts[kind] += 1;
            }
        }
        (0..POSITIONS)
            .for_each(|position| block.starts[position + 1] = block.starts[position] + block.count(position));
        block
    };
    all.chunks(size).map(block).collect()
}
