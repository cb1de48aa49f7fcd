"""Times ONNX Runtime on Tapetum's export of a model and on PyTorch's export of the same architecture, in turn.

Ours also takes bytes, normalises them and ends in a softmax. `cargo bench --bench library -- save` makes a model
file with random weights. Prints one JSON line for each batch size.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy
import onnxruntime
import timm
import torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a Tapetum model file")
parser.add_argument("arch", help="timm's name for its architecture")
parser.add_argument("--tapetum", default="target/release/tapetum", help="the binary")
parser.add_argument("--size", type=int, default=224)
parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 16])
parser.add_argument("--steps", type=int, default=10)
parser.add_argument("--threads", type=int, default=0, help="by default, one for each core")
options = parser.parse_args()

settings = onnxruntime.SessionOptions()
settings.intra_op_num_threads = options.threads
# An idle session's threads would take the cores from the other.
settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
with tempfile.TemporaryDirectory() as folder:
    ours, theirs = Path(folder, "ours.onnx"), Path(folder, "theirs.onnx")
    exported = subprocess.check_output([options.tapetum, "export", options.model, "--out", ours, "--json"])
    model = timm.create_model(options.arch, num_classes=len(json.loads(exported)["classes"])).eval()
    example = (torch.randn(2, 3, options.size, options.size),)
    torch.onnx.export(model, example, theirs, input_names=["image"], dynamic_shapes=({0: "batch"},), verbose=False)
    sessions = [onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"]) for path in [ours, theirs]]

for batch_size in options.batch_sizes:
    pixels = numpy.random.default_rng(0).integers(0, 256, (batch_size, options.size, options.size, 3), numpy.uint8)
    floats = numpy.ascontiguousarray(pixels.transpose(0, 3, 1, 2), numpy.float32) / 255
    seconds: list[list[float]] = [[], []]
    for _ in range(1 + options.steps):
        for session, image, times in zip(sessions, [pixels, floats], seconds, strict=True):
            start = time.perf_counter()
            session.run(None, {"image": image})
            times.append(time.perf_counter() - start)
    tapetum, pytorch = (round(batch_size / statistics.median(times[1:]), 1) for times in seconds)
    print(json.dumps({"arch": options.arch, "batch_size": batch_size, "tapetum": tapetum, "pytorch": pytorch}))
