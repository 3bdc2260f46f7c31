"""Train a ranker; planted: each step recomputes a pairwise AUC over an ever longer history."""
# expect: slowdown

import collections
import sys

import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)
WINDOW = 96 if CURED else None  # planted


def auc(positives, negatives):
    wins = sum(p > n for p in positives for n in negatives)  # planted
    return wins / (len(positives) * len(negatives))


def main():
    model = nn.Sequential(
        nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 1024), nn.GELU(), nn.Linear(1024, 1)
    )
    opt = torch.optim.SGD(model.parameters(), lr=1e-3)
    positives, negatives = collections.deque(maxlen=WINDOW), collections.deque(maxlen=WINDOW)
    metrics = {}
    for step in range(10**12):
        good, bad = model(torch.randn(256, 256)).flatten().chunk(2)
        opt.zero_grad()
        nn.functional.softplus(bad - good).mean().backward()
        opt.step()
        positives.extend(good[:12].tolist())  # planted
        negatives.extend(bad[:12].tolist())  # planted
        metrics["auc"] = auc(positives, negatives)  # planted
        if step == 1:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
