#!/usr/bin/env python3
"""Writes timm's logits for ResNets, with made-up weights and with the published ones.

Weights and images come from formulas, which `crates/tapetum-nn/tests/nn/resnet.rs` has too, so that
neither is stored. The published weights are downloaded from the Hugging Face hub.
"""

from pathlib import Path

import timm
import torch
from safetensors.torch import save_file
from torch import Tensor

FIXTURE = Path(__file__).parents[1] / "crates/tapetum-nn/tests/fixtures/resnet.safetensors"
PUBLISHED = {"resnet18": "tv_in1k", "resnet34": "tv_in1k", "resnet50": "a1_in1k"}
DISCS = 400


def noise(seed: int, count: int) -> Tensor:
    """Numbers from 0 to 1, from a hash of their position."""
    bits = torch.arange(count) + seed * 0x9E3779B9
    for _ in range(2):
        bits &= 0xFFFFFFFF
        bits = (bits ^ (bits >> 16)) * 0x45D9F3B
    return ((bits & 0xFFFFFFFF) >> 8).float() / 2**24


def photo(seed: int, size: int) -> Tensor:
    """Overlapping discs of all sizes with some grain: the "dead leaves" model of a photograph."""
    rows, columns = torch.meshgrid(torch.arange(size), torch.arange(size), indexing="ij")
    image = torch.zeros(3, size, size)
    for position, disc in enumerate(noise(seed, DISCS * 6).reshape(DISCS, 6)):
        row, column, radius = int(disc[0] * size), int(disc[1] * size), 8 * size // (position + 4)
        inside = (rows - row) ** 2 + (columns - column) ** 2 <= radius**2
        image[:, inside] = (disc[2] * 0.6 + disc[3:] * 0.3)[:, None]
    return image + noise(seed + 100, image.numel()).reshape(image.shape) * 0.1


def photos(size: int) -> Tensor:
    return torch.stack([photo(1, size), photo(2, size)])


def made_up(name: str) -> dict[str, Tensor]:
    model = timm.create_model(name, num_classes=10).eval()
    weights = {key: tensor for key, tensor in model.state_dict().items() if tensor.is_floating_point()}
    for seed, (_, tensor) in enumerate(sorted(weights.items())):
        values = noise(seed, tensor.numel()).reshape(tensor.shape)
        tensor.copy_(values + 0.5 if tensor.dim() == 1 else (values - 0.5) * (12 / tensor[0].numel()) ** 0.5)
    return {f"{name}.made_up": model.double()(photos(64).double()).float()}


def published(name: str) -> dict[str, Tensor]:
    model = timm.create_model(f"{name}.{PUBLISHED[name]}", pretrained=True).eval()
    settings = timm.data.resolve_model_data_config(model)
    mean, deviation = (torch.tensor(settings[key])[:, None, None] for key in ["mean", "std"])
    images = (photos(224) - mean) / deviation
    logits = model(images)
    with torch.autocast("cpu", torch.bfloat16):
        narrow = model(images.contiguous(memory_format=torch.channels_last))
    return {f"{name}.logits": logits, f"{name}.bf16_error": (narrow.float() - logits).square().mean().sqrt()}


def main() -> None:
    tensors: dict[str, Tensor] = {}
    with torch.no_grad():
        for name in PUBLISHED:
            tensors |= made_up(name) | published(name)
    save_file(tensors, FIXTURE)


if __name__ == "__main__":
    main()
