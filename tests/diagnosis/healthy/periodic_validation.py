"""Train a classifier and validate every few seconds at a four times larger batch."""

import time

import torch
from torch import nn

torch.set_num_threads(1)
BATCH, INTERVAL = 256, 4


@torch.no_grad()
def validate(model, x, y):
    model.eval()
    batches = zip(x.split(4 * BATCH), y.split(4 * BATCH), strict=False)
    correct = sum((model(xs).argmax(1) == ys).sum().item() for xs, ys in batches)
    model.train()
    return correct / len(x)


def main():
    layers = [nn.Linear(512, 1024), nn.GELU(), nn.Dropout(0.1), nn.Linear(1024, 1024), nn.GELU()]
    model = nn.Sequential(*layers, nn.Linear(1024, 10))
    opt = torch.optim.SGD(model.parameters(), lr=1e-2, momentum=0.9)
    val_x, val_y = torch.randn(64 * BATCH, 512), torch.randint(10, (64 * BATCH,))
    best = validate(model, val_x, val_y)
    due = time.monotonic() + INTERVAL
    for step in range(10**12):
        x, y = torch.randn(BATCH, 512), torch.randint(10, (BATCH,))
        opt.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        opt.step()
        if step == 2:
            print("ready", flush=True)
        if time.monotonic() > due:
            best = max(best, validate(model, val_x, val_y))
            due = time.monotonic() + INTERVAL


if __name__ == "__main__":
    main()
