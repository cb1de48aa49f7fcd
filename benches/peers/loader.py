"""Times PyTorch's loader with Pillow on class folders, a worker to a core; prints one JSON line."""

import json
import os
import sys
import time

from torch.utils.data import DataLoader
from torchvision import datasets, transforms

steps = [transforms.RandomResizedCrop(224, (0.75, 1)), transforms.RandomHorizontalFlip(), transforms.PILToTensor()]
images = datasets.ImageFolder(sys.argv[1], transforms.Compose(steps))
loader = DataLoader(images, 8, shuffle=True, num_workers=os.cpu_count() or 1, persistent_workers=True)
rates = {}
for epoch in ["first_epoch", "later_epoch"]:
    start = time.perf_counter()
    rates[epoch] = sum(len(labels) for _, labels in loader) / (time.perf_counter() - start)
print(json.dumps(rates))
