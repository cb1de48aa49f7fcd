#!/usr/bin/env python3
"""Writes PyTorch's Grad-CAM, taken with a hook on a named layer, for the models of `tests/tapetum/heat_maps.rs`."""

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

FIXTURE = Path(__file__).parents[1] / "tests/fixtures/heat_maps.safetensors"
WIDTH, CLASSES = 8, 3


class Convolutional(nn.Module):
    """A residual block and a gate, whose inner values are not the map, under two pools."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, WIDTH, 4, stride=4)
        self.branch = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
        self.gate = nn.Conv2d(WIDTH, WIDTH, 1)
        self.tapped = nn.Identity()
        self.head = nn.Linear(2 * WIDTH, CLASSES)

    def forward(self, images: Tensor) -> Tensor:
        features = self.stem(images).relu()
        features = (features + self.branch(features)).relu()
        features = self.tapped(features * self.gate(features.mean((2, 3), keepdim=True)).sigmoid())
        return self.head(torch.cat([features.amax((2, 3)), features.mean((2, 3))], 1))


class ChannelsLast(nn.Module):
    """Ends as a ConvNeXt's block does, with the channels on the last axis."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, WIDTH, 4, stride=4)
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.tapped = nn.GELU()
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.tapped(self.mix(self.stem(images).permute(0, 2, 3, 1))).mean((1, 2)))


class Transformer(nn.Module):
    """One block of attention, whose head reads the class token alone."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, WIDTH, 4, stride=4)
        self.token = nn.Parameter(torch.randn(1, 1, WIDTH))
        self.tapped = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, images: Tensor) -> Tensor:
        patches = self.stem(images).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.token.expand(len(images), 1, WIDTH), patches], 1)
        query, key, value = self.qkv(self.tapped(tokens)).chunk(3, 2)
        return self.head((tokens + (query @ key.transpose(1, 2)).softmax(2) @ value)[:, 0])


def grad_cam(model: nn.Module, images: Tensor, classes: Tensor, places: Callable[[Tensor], Tensor]) -> Tensor:
    """`places` brings the tapped value to `[images, places, channels]`."""
    seen: list[Tensor] = []
    model.get_submodule("tapped").register_forward_hook(lambda _module, _inputs, output: seen.append(output))
    (gradient,) = torch.autograd.grad(model(images).gather(1, classes[:, None]).sum(), seen)
    evidence = (places(seen[0]) * places(gradient).mean(1, keepdim=True)).sum(2).relu().detach()
    return evidence / evidence.amax(1, keepdim=True).clamp(min=1e-30)


torch.manual_seed(0)
pixels = torch.randint(256, (CLASSES, 12, 20, 3)).float()
images = (pixels.permute(0, 3, 1, 2) / 255 - 0.5) / 0.25
fixture = {"pixels": pixels}
for name, model, places in [
    ("convolutional", Convolutional(), lambda value: value.flatten(2).transpose(1, 2)),
    ("channels_last", ChannelsLast(), lambda value: value.flatten(1, 2)),
    ("transformer", Transformer(), lambda value: value[:, 1:]),
]:
    fixture |= {f"{name}.weights.{key}": weight for key, weight in model.state_dict().items()}
    fixture[f"{name}.each"] = grad_cam(model, images, torch.arange(CLASSES), places)
    fixture[f"{name}.likeliest"] = grad_cam(model, images, model(images).argmax(1), places)
    assert fixture[f"{name}.each"].any() and fixture[f"{name}.likeliest"].any(), "an empty map would test nothing"
save_file(fixture, FIXTURE)
