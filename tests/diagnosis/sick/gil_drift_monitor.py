"""Score requests online; planted: a pure-Python drift monitor thread never lets go of the GIL."""
# expect: gil-contention

import collections
import random
import sys
import threading
import time

import numpy as np
import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)
recent = collections.deque((random.random() for _ in range(1000)), maxlen=1000)
stats = {}


def ks_distance(a, b):
    worst = 0.0
    for v in a:  # planted
        gap = sum(x <= v for x in a) / len(a) - sum(x <= v for x in b) / len(b)  # planted
        worst = max(worst, abs(gap))  # planted
    return worst


def ks_distance_sorted(a, b):
    a, b = np.sort(a), np.sort(b)
    return np.abs(a.searchsorted(a, "right") / len(a) - b.searchsorted(a, "right") / len(b)).max()


def monitor():
    reference = list(recent)
    while True:
        if CURED:
            stats["drift"] = ks_distance_sorted(list(recent), reference)
            time.sleep(2)
        else:
            stats["drift"] = ks_distance(list(recent), reference)  # planted


@torch.inference_mode()
def main():
    layers = [m for _ in range(8) for m in (nn.Linear(512, 512), nn.GELU())]
    model = nn.Sequential(*layers, nn.Linear(512, 1), nn.Sigmoid())
    threading.Thread(target=monitor, name="drift", daemon=True).start()
    for step in range(10**12):
        recent.append(model(torch.randn(448, 512)).mean().item())
        if step == 2:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
