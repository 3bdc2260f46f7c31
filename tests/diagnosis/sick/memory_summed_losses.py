"""Evaluate a linear probe; planted: the summed loss keeps the autograd graph of every batch."""
# expect: leak
# owner: total_loss

import itertools
import sys

import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)
LAST_LEAKY_BATCH = 7000  # Growth stops here, at about 1 GB, so that the host survives.

backbone = nn.Sequential(
    nn.Conv2d(3, 64, 3, stride=2, padding=1),
    nn.ReLU(inplace=True),
    nn.Conv2d(64, 256, 3, padding=1),
    nn.ReLU(inplace=True),
    nn.Conv2d(256, 256, 3, padding=1),
    nn.AdaptiveAvgPool2d(4),
    nn.Flatten(),
)
backbone.requires_grad_(False).eval()
probe = nn.Linear(256 * 4 * 4, 100).eval()
criterion = nn.CrossEntropyLoss()

total_loss = 0.0
for batch in itertools.count(1):
    images, labels = torch.randn(8, 3, 32, 32), torch.randint(100, (8,))
    features = backbone(images)  # planted
    loss = criterion(probe(features), labels)  # planted
    if CURED or batch > LAST_LEAKY_BATCH:
        loss = loss.item()
    total_loss += loss  # planted
    if batch == 5:
        print("ready", flush=True)
    if batch % 500 == 0:
        print(f"batch {batch}: mean loss {total_loss / batch:.4f}", flush=True)
