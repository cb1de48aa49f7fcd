#!/usr/bin/env python3
"""Runs Tapetum and its peers in turn, and prints a table of the ratios of their medians.

Run it on an idle machine, with a Python that has torch, torchvision, timm, fastai, onnxscript and onnxruntime.
A row's peer is the fastest of its set-ups. Without hardware for bf16, autocast is many times slower than
f32, so f32 is then the only set-up.
"""

import argparse
import gzip
import json
import os
import re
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
    # Whether to compare with every peer, and not only with the best.
    each: bool = False


def last_json(output: str) -> Figures:
    return json.loads(output[("\n" + output).rindex("\n{") :])


def example_figures(output: str) -> Figures:
    """The accuracy that an example ends with, and the time of its learner if it gives one."""
    took = re.search(r"took ([\d.]+) s", output)
    return ({"seconds": float(took[1])} if took else {}) | {"accuracy": float(output.split()[-1])}


def command(
    *words: object,
    settings: dict[str, str] | None = None,
    parse: Callable[[str], Figures] = last_json,
    folder: Path | None = None,
) -> Run:
    """A program that prints figures. They gain the wall time and the peak memory."""

    def run() -> Figures:
        start, environment = time.perf_counter(), os.environ | (settings or {})
        child = subprocess.Popen(list(map(str, words)), env=environment, cwd=folder, stdout=subprocess.PIPE)
        assert child.stdout
        output = child.stdout.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            sys.exit(f"{words} failed")
        seconds = time.perf_counter() - start
        return {"seconds": seconds} | parse(output) | {"wall_seconds": seconds, "peak_mib": usage.ru_maxrss / 1024}

    return run


def write_digits(source: Path, folder: Path) -> None:
    """MNIST as PNG files in class folders."""
    for part, name in [("train", "training"), ("t10k", "testing")]:
        images, labels = (
            gzip.decompress((source / f"{part}-{kind}-ubyte.gz").read_bytes())
            for kind in ["images-idx3", "labels-idx1"]
        )
        for digit in range(10):
            (folder / name / str(digit)).mkdir(parents=True)
        for number, pixels in enumerate(numpy.frombuffer(images, "u1", offset=16).reshape(-1, 28, 28)):
            Image.fromarray(pixels).save(folder / name / f"{labels[8 + number]}/{number}.png")


def build() -> dict[str, str]:
    """The path of each program. One command builds them all, so that they share their libraries."""
    targets = ["--bin=tapetum", "--bench=library", "--examples"]
    words = ["cargo", "build", "--release", "--message-format=json-render-diagnostics", *targets]
    lines = subprocess.run(words, cwd=BENCHES.parent, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    artifacts = (json.loads(line) for line in lines)
    return {a["target"]["name"]: a["executable"] for a in artifacts if a.get("executable")}


class Suites:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.programs = build()
        self.tapetum, self.library = self.programs["tapetum"], self.programs["library"]
        has_bf16 = torch.ops.mkldnn._is_mkldnn_bf16_supported() and not options.avx2
        self.setups = options.setups if has_bf16 else ["f32"]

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

    def families(self) -> Iterator[Row]:
        large = ["convnext_tiny", "vit_small_patch14_dinov2"]
        yield from (self.step(arch, "train", 32) for arch in [*large, "efficientnet_b0"])
        yield from (self.step(arch, "predict", 32) for arch in large)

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

    def workflows(self) -> Iterator[Row]:
        def example(name: str, *words: object) -> Run:
            return command(self.programs[name], *words, parse=example_figures, folder=self.scratch)

        data, digits, keys = self.options.data.resolve(), self.scratch / "digits", ("seconds", "accuracy")
        peer, table = self.options.peers / "digits.py", data / "pets/labels.csv"
        peers = {"PyTorch": command(sys.executable, peer, "plain", data / "mnist")}
        yield Row("digits_from_scratch", example("digits_from_scratch", data / "mnist"), peers, keys)
        write_digits(data / "mnist", digits)
        peers = {"fastai": command(sys.executable, peer, "resnet", digits)}
        yield Row("digits_resnet", example("digits_resnet", digits), peers, keys)
        breeds = ["american_bulldog", "american_pit_bull_terrier", "staffordshire_bull_terrier"]
        peers = {"PyTorch": command(sys.executable, BENCHES / "peers/feature_extractor.py", table, *breeds)}
        yield Row("feature_extractor", example("feature_extractor", table, 0, *breeds), peers, keys)

    def job(self) -> Iterator[Row]:
        table, script = self.options.data / "pets/labels.csv", self.options.peers / "job.py"
        words = [
            "train",
            table,
            "--arch=resnet34",
            "--epochs=1",
            "--json",
            "--overwrite",
            "--out",
            self.scratch / "run",
        ]
        setups = ["tuned", "stock"] if "tuned" in self.setups else ["stock"]
        peers = {setup: command(sys.executable, script, table, "--setup", setup) for setup in setups}
        keys = ("wall_seconds", "peak_mib", "accuracy")
        yield Row("fine-tune resnet34", command(self.tapetum, *words), peers, keys, each=True)


def compare(row: Row, rounds: int) -> None:
    runs = [{name: run() for name, run in {"ours": row.ours, **row.peers}.items()} for _ in range(rounds)]
    for key in row.keys:
        medians = {name: statistics.median(figures[name][key] for figures in runs) for name in runs[0]}
        ours, is_cost = medians.pop("ours"), key in ("seconds", "wall_seconds", "peak_mib")
        ratios = {name: peer / ours if is_cost else ours / peer for name, peer in medians.items()}
        name = row.name if len(row.keys) == 1 else f"{row.name}, {key.replace('_', ' ')}"
        if len(medians) > 1 and not row.each:
            print(f"{name}: {medians}", file=sys.stderr)
        for peer in ratios if row.each else [min(ratios, key=ratios.__getitem__)]:
            print(f"| {name} | {ours:.4g} | {medians[peer]:.4g} ({peer}) | {ratios[peer]:.2f}× |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+", choices=["steps", "families", "untuned", "loader", "workflows", "job"])
    parser.add_argument("--peers", type=Path, default="../shared/peers", help="the folder of PyTorch's side")
    parser.add_argument("--data", type=Path, default="../shared/data", help="the folder of mnist/ and pets/")
    parser.add_argument("--setups", nargs="+", default=["tuned", "compiled"], help="the peers, given bf16 hardware")
    parser.add_argument("--only", default="", help="run the rows whose name has this pattern")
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
                if re.search(options.only, row.name):
                    compare(row, options.rounds)


main()
