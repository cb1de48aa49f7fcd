"""Times ONNX Runtime's prediction with a timm architecture; prints one JSON line."""

import argparse
import json
import statistics
import tempfile
import timeit
from pathlib import Path

import onnxruntime
import timm
import torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--arch", required=True)
for name in ["--batch-size", "--size", "--steps"]:
    parser.add_argument(name, type=int, required=True)
options = parser.parse_args()

images = torch.randn(options.batch_size, 3, options.size, options.size)
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "model.onnx")
    model = timm.create_model(options.arch, num_classes=37).eval()
    torch.onnx.export(model, (images,), path, input_names=["images"], verbose=False)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
seconds = timeit.repeat(lambda: session.run(None, {"images": images.numpy()}), number=1, repeat=2 + options.steps)
print(json.dumps({"images_per_second": options.batch_size / statistics.median(seconds[2:])}))
