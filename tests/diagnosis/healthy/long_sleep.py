"""Score a canary set every 30 seconds and sleep in between."""

import time

import torch
from torch import nn

torch.set_num_threads(1)
INTERVAL = 30


@torch.no_grad()
def accuracy(model, x, y):
    return (model(x).argmax(-1) == y).float().mean().item()


def main():
    model = nn.Sequential(nn.Linear(512, 2048), nn.ReLU(), nn.Linear(2048, 10))
    x, y = torch.randn(1024, 512), torch.randint(10, (1024,))
    baseline = accuracy(model, x, y)
    print("ready", flush=True)
    while True:
        time.sleep(INTERVAL)
        print(f"canary change {accuracy(model, x, y) - baseline:+.3f}", flush=True)


if __name__ == "__main__":
    main()
