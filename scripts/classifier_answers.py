"""Prints PyTorch's probabilities for the weights of the version-1 classifier, on the image that its test uses."""

import json
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch.nn import functional

path = Path(__file__).parent.parent / "tests" / "fixtures" / "classifier-v1.safetensors"
with safe_open(path, "pt") as file:
    about = json.loads(file.metadata()["tapetum"])["metadata"]
weights = load_file(path)

pixels = (torch.arange(12 * 12 * 3) * 7 % 251).reshape(1, 12, 12, 3) / 255
mean, deviation = (torch.tensor(about["normalization"][name]) for name in ["mean", "deviation"])
image = ((pixels - mean) / deviation).permute(0, 3, 1, 2)
centre, variance, scale, shift = (
    weights[f"0.norm.{name}"] for name in ["running_mean", "running_var", "weight", "bias"]
)
features = functional.batch_norm(
    functional.conv2d(image, weights["0.convolution.weight"], stride=2, padding=1), centre, variance, scale, shift
).relu()
logits = functional.linear(features.flatten(1), weights["2.weight"], weights["2.bias"])
print((logits / about["temperature"]).softmax(1)[0].tolist())
