#!/usr/bin/env python3
"""Writes PyTorch's results and gradients, in float64, for every public tensor operation.

`crates/tapetum-tensor/tests/pytorch/cases.rs` has the same cases under the same names.
"""

import json
import zlib
from collections.abc import Callable, Iterator
from math import inf, nan
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional as F

FIXTURE = Path(__file__).parents[1] / "crates/tapetum-tensor/tests/pytorch/operations.jsonl"
TYPES = {torch.float64: "float", torch.int64: "integer", torch.uint8: "byte", torch.bool: "bool"}

# A shape stands for random values of that shape.
Input: TypeAlias = tuple[int, ...] | Tensor
Case = tuple[str, list[Input], Callable[..., Tensor]]


def floats(*values: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.float64)


def random(shape: tuple[int, ...]) -> Tensor:
    """Sixty-fourths from -2 to 2, which are short to write and exact in float32."""
    return torch.randint(-128, 129, shape).double() / 64


POSITIVE = floats(0.015625, 0.5, 1, 2.25, 40)
SIGNED = floats(-30, -2.5, -1, -0.25, 0, 0.25, 1, 2.5, 30)
SPECIAL = floats(nan, inf, -inf, 0, 1)
TIED = floats([1, 3, 3, -2], [0, 0, -2, -2], [1, 3, 0.5, 2])
RIVAL = floats(1, 0, 3, -2)
IMAGES = (2, 4, 5, 6)


def element_wise() -> Iterator[Case]:
    for name in ["abs", "floor", "cos", "sin", "tanh", "sigmoid", "erf", "relu", "square", "neg", "exp"]:
        yield name, [SIGNED], getattr(torch, name)
    yield "sqrt", [POSITIVE], torch.sqrt
    yield "log", [POSITIVE], torch.log
    yield "gelu", [SIGNED], F.gelu
    yield "silu", [SIGNED], F.silu
    yield "clamp", [SIGNED], lambda x: x.clamp(-1, 2)
    for name in ["add", "sub", "mul"]:
        yield name, [(2, 1, 3), (4, 1)], getattr(torch, name)
    yield "div", [(2, 1), POSITIVE], torch.div
    yield "scalars", [POSITIVE], lambda x: (2 - x) * 3 + 1 / x - (0.5 + x) / 4 + 2 * x
    yield "pow", [POSITIVE, (2, 1)], torch.pow
    yield "pow at zero", [floats(0, 0, 2), floats(0, 2, 0)], torch.pow
    yield "pow of negatives", [SIGNED], lambda x: x**3
    for name in ["maximum", "minimum", "less", "less_equal", "greater", "greater_equal", "not_equal"]:
        yield name, [TIED, RIVAL], getattr(torch, name)
    yield "equal", [TIED, RIVAL], torch.eq
    yield "select", [TIED > 0, (3, 1), (4,)], torch.where
    yield "cast to integer", [SIGNED], lambda x: x.long()
    yield "cast to byte", [POSITIVE], lambda x: x.to(torch.uint8)
    yield "cast to bool", [SIGNED], lambda x: x.bool()
    yield "float", [torch.tensor([0, 7, 255], dtype=torch.uint8)], lambda x: x.double()
    yield "detach", [(3,)], lambda x: x * x.detach()
    yield "special relu", [SPECIAL], lambda x: x.detach().relu()
    yield "special maximum", [SPECIAL], lambda x: x.detach().maximum(floats(0.5))
    yield "special sigmoid", [SPECIAL], lambda x: x.detach().sigmoid()
    yield "special clamp", [SPECIAL], lambda x: x.detach().clamp(-1, 2)


def reductions() -> Iterator[Case]:
    functions: dict[str, Callable[..., Tensor]] = {
        "sum": torch.sum,
        "mean": torch.mean,
        "max": torch.amax,
        "min": torch.amin,
        "variance": lambda *arguments, **options: torch.var(*arguments, **options, correction=0),
    }
    for name, function in functions.items():
        yield name, [TIED], function
        yield f"{name}_axes", [(2, 3, 2, 4)], lambda x, function=function: function(x, (0, -1))
        yield f"{name}_keep", [TIED], lambda x, function=function: function(x, (1,), keepdim=True)
    yield "argmax", [TIED], lambda x: x.argmax(1)
    yield "argmin", [TIED], lambda x: x.argmin(0)
    yield "special argmax", [floats(1, inf, nan, nan)], lambda x: x.argmax(0)
    yield "special max", [SPECIAL], lambda x: x.detach().amax()
    yield "softmax", [(2, 3, 4)], lambda x: x.softmax(1)
    yield "log_softmax", [floats([1000, 999, -1000], [0, 1, 2])], lambda x: x.log_softmax(-1)


def views() -> Iterator[Case]:
    block = (2, 3, 2, 2)
    yield "reshape", [block], lambda x: x.reshape(4, -1)
    yield "reshape to images", [(4, 6)], lambda x: x.reshape(block)
    yield "flatten", [block], lambda x: x.flatten(1)
    yield "unsqueeze", [(2, 3, 4)], lambda x: x.unsqueeze(-2)
    yield "squeeze", [(2, 3, 1, 2)], lambda x: x.squeeze(2)
    yield "expand", [(3, 1)], lambda x: x.expand(2, 3, 4)
    yield "permute", [block], lambda x: x.permute(3, 0, 1, 2)
    yield "transpose", [(2, 3, 4)], lambda x: x.transpose(0, -1)
    yield "slice", [block], lambda x: x[:, 1:3]
    yield "get", [block], lambda x: x[1]
    yield "index_select", [block, torch.tensor([2, 0, 2, 2])], lambda x, indices: x.index_select(1, indices)
    yield "flip", [block], lambda x: x.flip(1)
    yield "one_hot", [torch.tensor([[2, 0], [3, 3]])], lambda x: F.one_hot(x, 4).bool()
    yield "concatenate", [block, (2, 1, 2, 2)], lambda x, y: torch.cat([x, y, x], 1)
    yield "stack", [(2, 3, 2), (2, 3, 2)], lambda x, y: torch.stack([x, y], -1)
    yield "pad", [block], lambda x: F.pad(x, (0, 0, 1, 2))
    yield "per_channel", [block, (3,)], lambda x, y: x * y[:, None, None]
    yield "arange", [], lambda: torch.arange(5)
    yield "full", [], lambda: torch.full((2, 3), 1.5).double()
    yield "zeros", [], lambda: torch.zeros(2, 3).double()
    yield "ones", [], lambda: torch.ones(2, 3).double()


def products() -> Iterator[Case]:
    shapes: dict[str, list[Input]] = {
        "matrices": [(3, 4), (4, 2)],
        "vectors": [(4,), (4,)],
        "vector and matrix": [(4,), (2, 4, 3)],
        "matrix and vector": [(3, 4), (4,)],
        "batch and matrix": [(2, 3, 4), (4, 2)],
        "matrix and batch": [(3, 4), (2, 4, 2)],
        "broadcast batches": [(2, 1, 3, 4), (3, 4, 2)],
    }
    for name, inputs in shapes.items():
        yield f"matmul of {name}", inputs, torch.matmul


def images() -> Iterator[Case]:
    convolve, transposed = F.conv2d, F.conv_transpose2d
    yield "conv2d", [IMAGES, (3, 4, 3, 3)], lambda x, w: convolve(x, w, padding=1)
    yield "conv2d strided", [IMAGES, (3, 4, 1, 1)], lambda x, w: convolve(x, w, stride=2)
    yield "conv2d depthwise", [IMAGES, (4, 1, 3, 3)], lambda x, w: convolve(x, w, None, 2, 1, 1, 4)
    yield "conv2d uneven", [IMAGES, (6, 2, 2, 3)], lambda x, w: convolve(x, w, None, (1, 2), (2, 1), (3, 1), 2)
    yield "conv_transpose2d", [(2, 3, 2, 3), (3, 2, 2, 2)], lambda x, w: transposed(x, w, stride=2)
    yield (
        "conv_transpose2d uneven",
        [(2, 4, 3, 3), (4, 3, 2, 3)],
        lambda x, w: transposed(x, w, None, (1, 2), (2, 1), (0, 1), 2, (3, 1)),
    )
    yield "max_pool2d", [IMAGES], lambda x: F.max_pool2d(x, 3, 2, 1)
    yield "max_pool2d with ties", [TIED[None, None]], lambda x: F.max_pool2d(x, 2, 1)
    yield "avg_pool2d", [IMAGES], lambda x: F.avg_pool2d(x, 3, 2, 1)
    yield "adaptive_avg_pool2d", [IMAGES], lambda x: F.adaptive_avg_pool2d(x, (3, 4))
    yield "adaptive_avg_pool2d to one", [(2, 3, 2, 3)], lambda x: F.adaptive_avg_pool2d(x, 1)


def batch_norm(x: Tensor, weight: Tensor, bias: Tensor, training: bool) -> list[Tensor]:
    """The output, and the running mean and variance after it."""
    running = [floats(0.5, -1, 0), floats(2, 0.25, 1)]
    return [F.batch_norm(x, running[0], running[1], weight, bias, training, 0.25, 0.125), *running]


def norms() -> Iterator[Case]:
    inputs: list[Input] = [(2, 3, 2, 3), (3,), (3,)]
    yield "batch_norm_train", inputs, lambda x, w, b: batch_norm(x, w, b, True)[0]
    yield "batch_norm_train of vectors", [(4, 3), (3,), (3,)], lambda x, w, b: batch_norm(x, w, b, True)[0]
    yield "batch_norm_train's statistics", inputs, lambda x, w, b: torch.stack(batch_norm(x, w, b, True)[1:])
    yield "batch_norm_eval", inputs, lambda x, w, b: batch_norm(x, w, b, False)[0]
    yield "normalize", [(2, 3, 4)], lambda x: F.layer_norm(x, (3, 4), eps=0.125)


def array(tensor: Tensor | None) -> dict[str, Any] | None:
    """Values are text, since JSON has no NaN."""
    if tensor is None:
        return None
    values = " ".join(f"{value:.9g}" for value in tensor.detach().double().flatten().tolist())
    return {"type": TYPES[tensor.dtype], "shape": list(tensor.shape), "values": values}


def run(name: str, given: list[Input], function: Callable[..., Tensor]) -> dict[str, Any]:
    # Seeding by name keeps the other cases as they are when one is added.
    torch.manual_seed(zlib.crc32(name.encode()))
    inputs = [random(item) if isinstance(item, tuple) else item.clone() for item in given]
    output = function(*(tensor.requires_grad_(tensor.is_floating_point()) for tensor in inputs))
    upstream = random(tuple(output.shape)) if output.requires_grad else None
    if upstream is not None:
        torch.autograd.backward(output, upstream)
    return {
        "name": name,
        "inputs": [array(tensor) for tensor in inputs],
        "output": array(output),
        "output_gradient": array(upstream),
        "gradients": [array(tensor.grad) for tensor in inputs],
    }


def main() -> None:
    cases = [case for family in [element_wise, reductions, views, products, images, norms] for case in family()]
    FIXTURE.write_text("".join(json.dumps(run(*case), separators=(",", ":")) + "\n" for case in cases))


if __name__ == "__main__":
    main()
