"""Denoise lidar sweeps; planted: a list for each point keeps setting off full collections."""
# expect: gc-pause

import collections
import sys

import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)
POINTS = 160_000


def publish(recent, frame, points):
    payload = points if CURED else points.tolist()  # planted
    recent.append({"frame": frame, "points": payload})


@torch.inference_mode()
def main():
    model = nn.Sequential(nn.Linear(3, 48), nn.ReLU(), nn.Linear(48, 3)).eval()
    recent = collections.deque(maxlen=2)
    for frame in range(10**12):
        sweep = torch.randn(POINTS, 3)
        offsets = torch.cat([model(chunk) for chunk in sweep.chunk(4)])
        publish(recent, frame, sweep + offsets)  # planted
        if frame == 3:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
