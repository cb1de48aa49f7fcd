"""Times PyTorch on the network of benches/library.rs, set up as fast as it goes; prints one JSON line."""

import argparse
import json
import statistics
import time

import torch
from torch import nn

WIDTHS = [27, 45, 83, 150]
CLASSES = 37
WARM_UP_STEPS, STEPS = 2, 31


def layer(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Stage(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.halve, self.first, self.second = layer(inputs, width, 2), layer(width, width), layer(width, width)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        images = self.halve(images)
        return torch.add(images, self.second(self.first(images)), alpha=0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["train", "predict"])
    for name in ["batch", "width", "height", "threads"]:
        parser.add_argument(name, type=int)
    parser.add_argument("--setup", choices=["f32", "tuned", "compiled"], required=True)
    options = parser.parse_args()
    is_training = options.mode == "train"
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(is_training)

    stages = map(Stage, [3, *WIDTHS], WIDTHS)
    network = nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(WIDTHS[-1], CLASSES))
    network.train(is_training).to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    if options.setup == "compiled":
        network.compile()
    images = torch.randn(options.batch, options.height, options.width, 3).permute(0, 3, 1, 2)
    labels = torch.arange(options.batch) % CLASSES

    def step() -> float:
        start = time.perf_counter()
        with torch.autocast("cpu", enabled=options.setup != "f32"):
            loss = nn.functional.cross_entropy(network(images), labels)
        if is_training:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return time.perf_counter() - start

    seconds = [step() for _ in range(WARM_UP_STEPS + STEPS)][WARM_UP_STEPS:]
    print(json.dumps({"images_per_second": options.batch / statistics.median(seconds)}))


main()
