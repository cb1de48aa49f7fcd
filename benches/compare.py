#!/usr/bin/env python3
"""Runs Tapetum and its peers in turn, and prints a table of the ratios of their medians.

Run it on an idle machine, with a Python that has torch, torchvision, timm, fastai, onnxscript and onnxruntime.
A row's peer is the fastest of its set-ups. Without hardware for bf16, autocast is many times slower than
f32, so f32 is then the only set-up.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy
import torch
from PIL import Image

BENCHES = Path(__file__).resolve().parent
CORES = os.cpu_count() or 1

# PyTorch is fastest with an allocator that keeps its memory.
PEER_SETTINGS = {
    "THP_MEM_ALLOC_ENABLE": "1",
    "MALLOC_MMAP_THRESHOLD_": "4000000000",
    "MALLOC_TRIM_THRESHOLD_": "16000000000",
    "TORCHINDUCTOR_FREEZING": "1",
}
AVX2_SETTINGS = {"TAPETUM_MAX_ISA": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}

Figures = dict[str, float]
Run = Callable[[], Figures]


@dataclass
class Row:
    name: str
    ours: Run
    peers: dict[str, Run]
    keys: tuple[str, ...] = ("images_per_second",)


def command(*words: object, settings: dict[str, str] | None = None) -> Run:
    """A program whose output ends with a JSON object. Its figures gain the wall time and the peak memory."""

    def run() -> Figures:
        start = time.perf_counter()
        child = subprocess.Popen(list(map(str, words)), env=os.environ | (settings or {}), stdout=subprocess.PIPE)
        assert child.stdout
        output = child.stdout.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            sys.exit(f"{words} failed")
        figures = json.loads(output[("\n" + output).rindex("\n{") :])
        return figures | {"wall_seconds": time.perf_counter() - start, "peak_mib": usage.ru_maxrss / 1024}

    return run


def build(*target: str) -> str:
    words = ["cargo", "build", "--release", "--message-format=json-render-diagnostics", *target]
    lines = subprocess.run(words, cwd=BENCHES.parent, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    artifacts = (json.loads(line) for line in lines)
    return next(a["executable"] for a in artifacts if a.get("executable") and a["target"]["name"] == target[-1])


class Suites:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.tapetum, self.library = build("--bin", "tapetum"), build("--bench", "library")
        has_bf16 = torch.ops.mkldnn._is_mkldnn_bf16_supported() and not options.avx2
        self.setups = ["f32", "tuned", "compiled"] if has_bf16 else ["f32"]

    def step(self, arch: str, mode: str, batch: int, size: int = 224, threads: int = CORES, f32: bool = False) -> Row:
        steps = self.options.steps * (1 if mode == "train" or batch > 8 else 10)
        shared = ["--arch", arch, "--batch-size", batch, "--size", size, "--steps", steps]
        ours = ["bench", "--json", "--mode", mode, "--threads", threads, "--precision", "f32" if f32 else "auto"]
        script, settings = self.options.peers / "step.py", {"OMP_NUM_THREADS": str(threads)}
        peers = {
            setup: command(sys.executable, script, "--mode", mode, "--setup", setup, *shared, settings=settings)
            for setup in (["f32"] if f32 else self.setups)
        }
        if mode == "predict" and threads == CORES:
            peers["ONNX Runtime"] = command(sys.executable, BENCHES / "peers/onnx_runtime.py", *shared)
        name = f"{mode} {arch}, batch {batch}, {size} px" + ", f32" * f32 + ", one thread" * (threads == 1)
        return Row(name, command(self.tapetum, *ours, *shared), peers)

    def own_module(self, mode: str, batch: int, width: int, height: int) -> Row:
        words, script = [mode, batch, width, height, CORES], BENCHES / "peers/own_module.py"
        peers = {s: command(sys.executable, script, *words, "--setup", s, settings=PEER_SETTINGS) for s in self.setups}
        name = f"{mode} own module, batch {batch}, {width}×{height} px"
        return Row(name, command(self.library, "step", *words), peers)

    def steps(self) -> Iterator[Row]:
        yield from (self.step(arch, "train", 64) for arch in ["resnet18", "resnet34", "resnet50"])
        yield from (self.step(arch, "train", 64, f32=True) for arch in ["resnet18", "resnet34"])
        yield from (self.step("resnet34", "predict", batch) for batch in [64, 1])

    def untuned(self) -> Iterator[Row]:
        yield self.step("resnet18", "train", 50, 32)
        yield self.step("resnet18", "train", 50, 97)
        yield self.step("resnet18", "train", 8, 384)
        yield self.step("resnet18", "train", 16, 128, threads=1)
        yield self.step("resnet34", "train", 8)
        yield self.step("resnet50", "train", 16, 131)
        yield self.step("resnet18", "train", 16, 150, f32=True)
        yield self.step("resnet18", "predict", 8, 301)
        yield self.own_module("train", 16, 200, 120)
        yield self.own_module("predict", 50, 75, 110)

    def loader(self) -> Iterator[Row]:
        folder = self.scratch / "photos"
        for number in range(32):
            # Smooth shapes under grain compress as a camera's photos do, to about 3 MB.
            random = numpy.random.default_rng(number)
            shapes = Image.fromarray(random.integers(30, 220, (30, 40, 3), "u1")).resize((4000, 3000))
            grain = random.integers(0, 18, (3000, 4000, 1), "u1")
            (folder / str(number % 2)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(numpy.array(shapes) + grain).save(folder / f"{number % 2}/{number}.jpg", quality=90)
        peers = {"Pillow": command(sys.executable, BENCHES / "peers/loader.py", folder)}
        yield Row(
            "load 12-megapixel JPEGs", command(self.library, "loader", folder), peers, ("first_epoch", "later_epoch")
        )

    def job(self) -> Iterator[Row]:
        table, run = self.options.table, self.scratch / "run"
        ours = command(
            self.tapetum, "train", table, "--arch=resnet34", "--epochs=1", "--json", "--overwrite", "--out", run
        )
        for setup in ["stock", "tuned"] if "tuned" in self.setups else ["stock"]:
            peers = {setup: command(sys.executable, self.options.peers / "job.py", table, "--setup", setup)}
            yield Row("fine-tune resnet34", ours, peers, ("wall_seconds", "peak_mib", "accuracy"))


def compare(row: Row, rounds: int) -> None:
    runs = [{name: run() for name, run in {"ours": row.ours, **row.peers}.items()} for _ in range(rounds)]
    for key in row.keys:
        medians = {name: statistics.median(figures[name][key] for figures in runs) for name in runs[0]}
        ours = medians.pop("ours")
        ratios = {
            name: peer / ours if key in ("wall_seconds", "peak_mib") else ours / peer for name, peer in medians.items()
        }
        best = min(ratios, key=ratios.__getitem__)
        name = row.name if len(row.keys) == 1 else f"{row.name}, {key.replace('_', ' ')}"
        print(f"| {name} | {ours:.4g} | {medians[best]:.4g} ({best}) | {ratios[best]:.2f}× |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+", choices=["steps", "untuned", "loader", "job"])
    parser.add_argument("--peers", type=Path, default="../shared/peers", help="the folder of step.py and job.py")
    parser.add_argument("--table", type=Path, default="../shared/data/pets/labels.csv", help="the job's images")
    parser.add_argument("--only", default="", help="run the rows whose name has this text")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes")
    parser.add_argument("--steps", type=int, default=5, help="timed steps in a turn")
    parser.add_argument("--avx2", action="store_true", help="cap Tapetum and PyTorch at AVX2")
    options = parser.parse_args()
    os.environ.update(AVX2_SETTINGS if options.avx2 else {})
    with tempfile.TemporaryDirectory() as scratch:
        suites = Suites(options, Path(scratch))
        print("| Work | Tapetum | Peer | Ratio |\n|---|---|---|---|")
        for suite in options.suites:
            for row in getattr(suites, suite)():
                if options.only in row.name:
                    compare(row, options.rounds)


main()
