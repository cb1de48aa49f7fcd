#!/usr/bin/env python3
"""Writes what timm and transformers compute for each family, with made-up weights and with the published ones.

Weights and images come from formulas, which `crates/tapetum-nn/tests/nn/support.rs` has too, so that neither is
stored. Of each gradient, only its length and one projection are. The published weights are downloaded from the
Hugging Face hub.
"""

import copy
import itertools
import json
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

CRATE = Path(__file__).parents[1] / "crates/tapetum-nn"
DISCS = 400

# Outputs past these are left out, to keep the fixture small.
MOST_OUTPUTS = 1000

# The gradient of these jumps at a kink, so rounding near one would decide a comparison.
KINKS = {nn.ReLU: 0.0, nn.Hardswish: 3.0, nn.Hardsigmoid: 3.0}
MARGIN = 4e-6

# It has too many ReLUs for all to keep the margin.
WITHOUT_GRADIENTS = "resnet50"

PUBLISHED = [
    "timm/resnet18.tv_in1k",
    "timm/resnet34.tv_in1k",
    "timm/resnet50.a1_in1k",
    "timm/convnext_tiny.fb_in22k",
    "facebook/dinov2-small",
    "timm/vit_small_patch14_dinov2.lvd142m",
    "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
    "google/vit-base-patch16-224",
    "timm/efficientnet_b0.ra_in1k",
    "timm/mobilenetv3_large_100.ra_in1k",
    "timm/mobilenetv3_small_100.lamb_in1k",
]

Config = dict[str, Any]
Forward = Callable[[Tensor], Tensor]


def timm_config(name: str, **arguments: Any) -> Config:
    inputs = {"input_size": [3, 32, 32], "mean": [0.5] * 3, "std": [0.25] * 3}
    return {"architecture": name, "num_classes": 5, "model_args": arguments, "pretrained_cfg": inputs}


def transformers_config(kind: str, model: str, **settings: Any) -> Config:
    sizes = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3, "image_size": 40, "patch_size": 8}
    return {"model_type": kind, "architectures": [model]} | sizes | settings


SMALL_VIT = {"embed_dim": 24, "depth": 3, "num_heads": 2, "patch_size": 8, "dynamic_img_size": True}
SMALL_CONVNEXT = {"depths": [1, 2, 2, 1], "dims": [8, 16, 24, 40]}
LABELS = {"id2label": {"0": "ant", "1": "bee", "2": "cat"}}

# Each has a configuration and the images' height and width. Position embeddings grow, shrink and stay.
CASES: dict[str, tuple[Config, list[int]]] = {
    "resnet18": (timm_config("resnet18"), [64, 64]),
    "resnet50": (timm_config("resnet50"), [64, 64]),
    "convnext": (timm_config("convnext_tiny", **SMALL_CONVNEXT), [70, 96]),
    "convnext_with_kernels": (timm_config("convnext_atto", **SMALL_CONVNEXT), [32, 32]),
    "timm_vit": (timm_config("vit_tiny_patch16_224", img_size=32, qkv_bias=False, **SMALL_VIT), [32, 32]),
    "timm_dinov2": (timm_config("vit_small_patch14_dinov2", img_size=[56, 24], mlp_ratio=2.5, **SMALL_VIT), [24, 40]),
    "vit": (transformers_config("vit", "ViTForImageClassification", intermediate_size=56, **LABELS), [40, 40]),
    "vit_body": (transformers_config("vit", "ViTModel", intermediate_size=32, qkv_bias=False), [56, 40]),
    "dinov2": (transformers_config("dinov2", "Dinov2Model", mlp_ratio=2), [27, 66]),
    "efficientnet": (timm_config("efficientnet_b0"), [64, 75]),
    "mobilenetv3_large": (timm_config("mobilenetv3_large_100"), [64, 75]),
    "mobilenetv3_small": (timm_config("mobilenetv3_small_050"), [75, 64]),
}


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


DISC_PHOTOS = photos(96)


def make_up(weights: dict[str, Tensor]) -> None:
    for seed, (_, tensor) in enumerate(sorted(weights.items())):
        values = noise(seed, tensor.numel()).reshape(tensor.shape)
        tensor.copy_(values + 0.5 if tensor.dim() == 1 else (values - 0.5) * (12 / tensor[0].numel()) ** 0.5)


def used(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    unused = re.compile("mask_token|pooler|num_batches_tracked")
    return {name: tensor for name, tensor in weights.items() if not unused.search(name)}


def forward_of(model: nn.Module) -> Forward:
    """The logits or, with no classifier, the class token."""
    if not isinstance(model, transformers.PreTrainedModel):
        return model

    def forward(images: Tensor) -> Tensor:
        output = model(images, **({"interpolate_pos_encoding": True} if model.config.model_type == "vit" else {}))
        return output.logits if "logits" in output else output.last_hidden_state[:, 0]

    return forward


def on_disk(model: nn.Module, folder: Path) -> dict[str, Tensor]:
    """The weights under the names that its files have. transformers has others in memory."""
    if not isinstance(model, transformers.PreTrainedModel):
        return model.state_dict()
    model.save_pretrained(folder)
    return {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}


def build(config: Config, folder: Path) -> nn.Module:
    """The model of a configuration, with made-up weights."""
    if "architecture" in config:
        model = timm.create_model(config["architecture"], num_classes=config["num_classes"], **config["model_args"])
        make_up(used(model.state_dict()))
        return model
    kind = getattr(transformers, config["architectures"][0])
    weights = on_disk(kind(kind.config_class.from_dict(dict(config))), folder)
    make_up(used(weights))
    save_file(weights, folder / "model.safetensors")
    return kind.from_pretrained(folder)


def images_of(seed: int, size: list[int]) -> Tensor:
    discs = DISC_PHOTOS.repeat(2, 1, 1, 1)[..., : size[0], : size[1]] * 4 - 2
    return (discs + noise(seed, discs.numel()).reshape(discs.shape)).double()


@torch.no_grad()
def seed_clear_of_kinks(original: nn.Module, size: list[int]) -> int:
    """The first seed of images with which no activation in training comes within the margin of a kink."""
    model, distances = copy.deepcopy(original).train(), [1.0]
    for layer in model.modules():
        if type(layer) in KINKS:
            layer.register_forward_pre_hook(
                lambda layer, inputs: distances.append((inputs[0].abs() - KINKS[type(layer)]).abs().min().item())
            )

    def is_clear(seed: int) -> bool:
        del distances[1:]
        forward_of(model)(images_of(seed, size))
        return min(distances) > MARGIN

    return next(filter(is_clear, itertools.count()))


def made_up(config: Config, size: list[int]) -> dict[str, Tensor]:
    """Outputs in both modes, and the gradients of a weighted sum of those in training."""
    with tempfile.TemporaryDirectory() as folder:
        model = build(config, Path(folder)).double()
        has_gradients = config.get("architecture") != WITHOUT_GRADIENTS
        seed = seed_clear_of_kinks(model, size) if has_gradients else 0
        images = images_of(seed, size)
        evaluated = forward_of(model.eval())(images).detach()
        trained = forward_of(model.train())(images)
        (trained * (noise(1, trained.numel()).reshape(trained.shape) - 0.5)).sum().backward()
        for parameter in model.parameters():
            parameter.data = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        gradients = sorted(used(on_disk(model, Path(folder) / "gradients")).items())
    measures = [
        [gradient.norm(), gradient.flatten() @ (noise(2, gradient.numel()).double() - 0.5)]
        for name, gradient in gradients
        if ".running_" not in name
    ]
    outputs = {"seed": torch.tensor(seed), "eval": evaluated, "train": trained.detach()}
    return outputs | ({"gradients": torch.tensor(measures)} if has_gradients else {})


@torch.no_grad()
def published(repository: str) -> dict[str, Tensor]:
    if repository.startswith("timm/"):
        sized: Config = {"dynamic_img_size": True} if "/vit" in repository else {}
        model: Any = timm.create_model(f"hf-hub:{repository}", pretrained=True, **sized)
        statistics = [model.pretrained_cfg[key] for key in ["mean", "std"]]
    else:
        name = transformers.AutoConfig.from_pretrained(repository).architectures[0]
        model = getattr(transformers, name).from_pretrained(repository)
        settings = json.loads(Path(hf_hub_download(repository, "preprocessor_config.json")).read_text())
        statistics = [settings[key] for key in ["image_mean", "image_std"]]
    mean, deviation = (torch.tensor(values)[:, None, None] for values in statistics)
    images, forward = (photos(224) - mean) / deviation, forward_of(model.eval())
    outputs = forward(images)[:, :MOST_OUTPUTS]
    with torch.autocast("cpu", torch.bfloat16):
        narrow = forward(images.contiguous(memory_format=torch.channels_last))[:, :MOST_OUTPUTS]
    return {"outputs": outputs, "bf16_error": (narrow.float() - outputs).square().mean().sqrt()}


def parameter_counts() -> dict[str, int]:
    """For each name in the catalogue that timm has too, with 1,000 classes."""
    names = re.findall(r'Architecture::new\(\s*"(\w+)"', (CRATE / "src/models/catalogue.rs").read_text())
    with torch.device("meta"):
        models = {name: timm.create_model(name, num_classes=1000) for name in names if name in timm.list_models()}
    return {name: sum(parameter.numel() for parameter in model.parameters()) for name, model in models.items()}


def main() -> None:
    results = {name: made_up(*case) for name, case in CASES.items()} | {name: published(name) for name in PUBLISHED}
    tensors = {f"{name}.{key}": tensor for name, result in results.items() for key, tensor in result.items()}
    folder = CRATE / "tests/fixtures"
    save_file({name: tensor.float().contiguous() for name, tensor in tensors.items()}, folder / "models.safetensors")
    index = {"cases": CASES, "published": PUBLISHED, "parameters": parameter_counts()}
    (folder / "models.json").write_text(json.dumps(index) + "\n")


if __name__ == "__main__":
    main()
