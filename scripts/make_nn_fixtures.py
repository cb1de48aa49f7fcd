#!/usr/bin/env python3
"""Writes what PyTorch and fastai give, in float64, for layers, losses and whole optimizer steps.

The tests in `crates/tapetum-nn/tests/nn` build the same networks and read these files.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from timm.layers.norm import LayerNorm2d
from torch import Tensor, nn
from torch.nn import functional as F

# fastai 2.8.12 imports this decorator, which PyTorch 2.16 no longer has.
vars(torch.jit)["script"] = lambda function: function

from fastai.layers import ConvLayer  # noqa: E402
from fastai.learner import Learner  # noqa: E402
from fastai.optimizer import Adam as FastaiAdam  # noqa: E402
from fastai.vision.learner import create_head  # noqa: E402

FIXTURES = Path(__file__).parents[1] / "crates/tapetum-nn/tests/fixtures"
STEPS = 10

Tensors = dict[str, Tensor]


def random(*shape: int) -> Tensor:
    """Float64 values that float32 holds exactly."""
    return torch.randn(shape).double()


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}.{name}": tensor.detach().clone() for name, tensor in tensors.items()}


def save(name: str, tensors: Tensors) -> None:
    kept = {key: value for key, value in tensors.items() if not key.endswith("num_batches_tracked")}
    narrow = {key: value.float() if value.is_floating_point() else value for key, value in kept.items()}
    save_file({key: value.detach().clone().contiguous() for key, value in narrow.items()}, FIXTURES / name)


def disturbed(module: nn.Module) -> nn.Module:
    """The module in evaluation mode, with no weight left at a value that could hide a mistake."""
    for tensor in module.state_dict().values():
        if tensor.is_floating_point() and tensor.dim() == 1:
            tensor.uniform_(0.5, 1.5)
    return module.double().eval()


def layers() -> Tensors:
    modules = {
        "conv": nn.Conv2d(4, 6, 3, stride=2, padding=2, dilation=2, groups=2),
        "transposed": nn.ConvTranspose2d(4, 2, 3, stride=2, padding=1, output_padding=1),
        "linear": nn.Linear(6, 3),
        "batch_norm": nn.BatchNorm2d(4),
        "layer_norm": nn.LayerNorm(6),
        "channel_norm": LayerNorm2d(4, eps=0.01),
        "pools": nn.Sequential(nn.MaxPool2d(2, 1), nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        "activations": nn.Sequential(nn.GELU(), nn.SiLU(), nn.Dropout(0.5), nn.ReLU()),
        "conv_layer": ConvLayer(4, 3, stride=2),
        "head": create_head(4, 3),
    }
    tensors = {"input": random(2, 4, 5, 6)}
    for name, module in modules.items():
        tensors[f"{name}.output"] = disturbed(module)(tensors["input"])
        tensors |= under(f"{name}.weights", module.state_dict())
    return tensors


def losses() -> Tensors:
    logits = random(5, 3) * 3
    logits[0] = torch.tensor([200.0, -200.0, 0.0])
    labels, shares = torch.tensor([1, 0, 2, 2, 0]), torch.randn(5, 3).softmax(1).double()
    weights = torch.tensor([0.5, 2.0, 1.25]).double()
    cross_entropy, binary = F.cross_entropy, F.binary_cross_entropy_with_logits
    functions: dict[str, Callable[[Tensor], Tensor]] = {
        "plain": partial(cross_entropy, target=labels),
        "smoothed": partial(cross_entropy, target=labels, label_smoothing=0.1),
        "weighted": partial(cross_entropy, target=labels, weight=weights),
        "both": partial(cross_entropy, target=labels, weight=weights, label_smoothing=0.1),
        "soft": partial(cross_entropy, target=shares),
        "soft_both": partial(cross_entropy, target=shares, weight=weights, label_smoothing=0.1),
        "per_item": partial(cross_entropy, target=labels, weight=weights, reduction="none"),
        "binary": partial(binary, target=shares),
        "binary_weighted": partial(binary, target=(shares > 0.3).double(), pos_weight=weights),
    }
    tensors = {"logits": logits, "labels": labels, "shares": shares}
    for name, function in functions.items():
        loss = function(logits.requires_grad_())
        tensors |= under(name, {"loss": loss, "gradient": torch.autograd.grad(loss.sum(), logits)[0]})
    return tensors


def unit(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Network(nn.Module):
    """A small residual network. `fc` is its second parameter group."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = unit(3, 4, 3, 1)
        self.first = unit(4, 4, 3, 1)
        self.second = unit(4, 6, 3, 2)
        self.shortcut = unit(4, 6, 1, 2)
        self.fc = nn.Linear(6, 3)

    def forward(self, images: Tensor) -> Any:
        hidden = F.max_pool2d(self.stem(images).relu(), 3, 2, 1)
        hidden = (self.first(hidden) + hidden).relu()
        hidden = (self.second(hidden) + self.shortcut(hidden)).relu()
        return self.fc(hidden.mean((2, 3)))

    def groups(self) -> list[list[nn.Parameter]]:
        parameters = list(self.parameters())
        return [parameters[:-2], parameters[-2:]]


def optimizer_for(name: str, model: Network) -> Any:
    if name.startswith("fastai"):
        # The learner is what spares biases and norms the decay, and keeps norms training.
        learner = Learner(None, model, F.cross_entropy, opt_func=FastaiAdam, splitter=Network.groups)
        learner.create_opt()
        if name == "fastai_frozen":
            learner.freeze()
        return learner.opt
    if name == "fixed":
        model.eval().requires_grad_(False).fc.requires_grad_(True)
    optimizers: dict[str, Callable[..., Any]] = {
        "plain_sgd": torch.optim.SGD,
        "sgd": partial(torch.optim.SGD, momentum=0.9, weight_decay=0.05),
        "clipped_nesterov": partial(torch.optim.SGD, momentum=0.9, nesterov=True),
        "adam": partial(torch.optim.Adam, weight_decay=0.05),
        "adamw": partial(torch.optim.AdamW, weight_decay=0.5),
        "fixed": torch.optim.AdamW,
    }
    return optimizers[name]([{"params": group} for group in model.groups()])


def train(name: str, model: Network, images: Tensor, labels: Tensor) -> Tensors:
    """The rates and the momentum change at every step, as under a schedule."""
    optimizer, history = optimizer_for(name, model), []
    for step in range(STEPS):
        rate, momentum = 0.02 / (1 + step / 4), 0.95 - step / 100
        groups = optimizer.hypers if name.startswith("fastai") else optimizer.param_groups
        for group, share in zip(groups, [0.5, 1], strict=True):
            group["lr"] = rate * share
            if "mom" in group:
                group["mom"] = momentum
            elif "betas" in group:
                group["betas"] = (momentum, group["betas"][1])
            elif group["momentum"]:
                group["momentum"] = momentum
        loss = F.cross_entropy(model(images[step].double() / 64 - 2), labels[step])
        torch.autograd.backward(loss)
        if name == "clipped_nesterov":
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        history.append(loss)
    return under(name, {"losses": torch.stack(history)} | under("weights", model.state_dict()))


def training() -> Tensors:
    images = torch.randint(256, (STEPS, 4, 3, 8, 8), dtype=torch.uint8)
    labels, initial = torch.randint(3, (STEPS, 4)), Network().state_dict()
    tensors = {"images": images, "labels": labels} | under("initial", initial)
    for name in ["plain_sgd", "sgd", "clipped_nesterov", "adam", "adamw", "fastai", "fastai_frozen", "fixed"]:
        model = Network().double()
        model.load_state_dict(initial)
        tensors |= train(name, model, images, labels)
    return tensors


def state_dicts() -> None:
    """One state dict in each format, with several element types and a channels-last weight."""
    state = nn.Sequential(nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3)).state_dict()
    state["0.weight"] = torch.arange(24.0).reshape(3, 2, 2, 2).contiguous(memory_format=torch.channels_last)
    values = torch.tensor([0.5, -1.0, 2.0])
    state |= {"0.bias": values.half(), "1.weight": values.bfloat16(), "1.bias": values.double()}
    torch.save(state, FIXTURES / "state.pth")
    torch.save(state, FIXTURES / "state-legacy.pth", _use_new_zipfile_serialization=False)
    save_file({name: tensor.contiguous() for name, tensor in state.items()}, FIXTURES / "state.safetensors")


def main() -> None:
    for make in [layers, losses, training]:
        torch.manual_seed(0)
        save(f"{make.__name__}.safetensors", make())
    state_dicts()


if __name__ == "__main__":
    main()
