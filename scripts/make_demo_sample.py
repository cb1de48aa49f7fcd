#!/usr/bin/env python3
"""Writes the demo's sample of Fashion-MNIST: the first images of each class, with their pixels unchanged.

Training images come from the official training set and validation images from the official test set.
"""

import argparse
import gzip
import math
import struct
from collections import Counter
from pathlib import Path

IMAGES_PER_CLASS = {"train": 600, "t10k": 100}
UNSIGNED_BYTES = 8


def read_idx(path: Path) -> tuple[list[int], list[bytes]]:
    """Returns the shape of one item, and the items."""
    data = gzip.decompress(path.read_bytes())
    rank = data[3]
    _, *shape = struct.unpack_from(f">{rank}I", data, 4)
    size = math.prod(shape)
    return shape, [data[start : start + size] for start in range(4 + 4 * rank, len(data), size)]


def write_idx(path: Path, shape: list[int], items: list[bytes]) -> None:
    rank = 1 + len(shape)
    header = struct.pack(f">2xBB{rank}I", UNSIGNED_BYTES, rank, len(items), *shape)
    # With no time stamp, the same input gives the same file.
    path.write_bytes(gzip.compress(header + b"".join(items), mtime=0))


def first_of_each_class(labels: list[bytes], count: int) -> list[int]:
    seen: Counter[bytes] = Counter()
    chosen = []
    for index, label in enumerate(labels):
        seen[label] += 1
        if seen[label] <= count:
            chosen.append(index)
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the folder of Fashion-MNIST's four idx files")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent.parent / "assets/fashion-mnist")
    arguments = parser.parse_args()
    for part, count in IMAGES_PER_CLASS.items():
        images, labels = f"{part}-images-idx3-ubyte.gz", f"{part}-labels-idx1-ubyte.gz"
        chosen = first_of_each_class(read_idx(arguments.source / labels)[1], count)
        for name in (images, labels):
            shape, items = read_idx(arguments.source / name)
            write_idx(arguments.out / name, shape, [items[index] for index in chosen])


if __name__ == "__main__":
    main()
