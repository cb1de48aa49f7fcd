"""Times a stock PyTorch loop that trains a head on a frozen ResNet-18, as `examples/feature_extractor.rs` does.

Usage: feature_extractor.py TABLE CLASS...
"""

import csv
import json
import sys
import time
from pathlib import Path

import timm
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

TABLE, CLASSES = Path(sys.argv[1]), sys.argv[2:]
PREPARE = transforms.Compose([transforms.Resize((244, 244)), transforms.ToTensor()])


class Photos(Dataset[tuple[torch.Tensor, int]]):
    def __init__(self, is_valid: bool) -> None:
        rows = list(csv.reader(TABLE.read_text().splitlines()))[1:]
        self.rows = [row for row in rows if row[1] in CLASSES and (row[2].lower() in ("true", "1")) == is_valid]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        file, label, _ = self.rows[index]
        return PREPARE(Image.open(TABLE.parent / file).convert("RGB")), CLASSES.index(label)


start = time.perf_counter()
model = timm.create_model("resnet18.tv_in1k", pretrained=True).requires_grad_(False)
head = nn.Sequential(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, len(CLASSES)))
model.fc, optimizer = head, torch.optim.Adam(head.parameters(), 1e-4)
train, valid = Photos(is_valid=False), Photos(is_valid=True)
for _ in range(5):
    model.train()
    for images, labels in DataLoader(train, 16, shuffle=True):
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        optimizer.zero_grad()
    model.eval()
    with torch.no_grad():
        right = sum(int((model(images).argmax(1) == labels).sum()) for images, labels in DataLoader(valid, 16))
print(json.dumps({"accuracy": right / len(valid), "seconds": time.perf_counter() - start}))
