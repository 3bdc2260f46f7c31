"""Run a detector over a stream of frames; planted: box suppression in pure Python."""
# expect: python-bound

import sys

import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)


def iou(a, b):  # planted
    w = max(0.0, min(a[2], b[2]) - max(a[0], b[0]))  # planted
    h = max(0.0, min(a[3], b[3]) - max(a[1], b[1]))  # planted
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - w * h  # planted
    return w * h / (union + 1e-9)  # planted


def suppress(boxes):
    keep = []
    for i, box in enumerate(boxes):  # planted
        if all(iou(box, boxes[j]) < 0.5 for j in keep):  # planted
            keep.append(i)
    return keep


def suppress_matrix(boxes):
    low, high = boxes[:, :2], boxes[:, 2:]
    sides = torch.minimum(high[:, None], high) - torch.maximum(low[:, None], low)
    overlap, area = sides.clamp(min=0).prod(-1), (high - low).prod(-1)
    ious = overlap / (area[:, None] + area - overlap + 1e-9)
    return (ious.triu(1).amax(0) < 0.5).nonzero().flatten()


@torch.inference_mode()
def main():
    layers = [nn.Conv2d(3, 64, 3, 2, 1), nn.ReLU(), nn.Conv2d(64, 128, 3, 1, 1), nn.ReLU()]
    layers += [nn.Conv2d(128, 256, 3, 2, 1), nn.ReLU(), nn.Conv2d(256, 384, 3, 1, 1), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Conv2d(384, 5, 1)).eval()
    grid = torch.cartesian_prod(torch.arange(24.0), torch.arange(24.0))
    for frame in range(10**12):
        out = model(torch.rand(1, 3, 96, 96))[0].flatten(1).T
        corner = grid + out[:, :2]
        boxes = torch.cat([corner, corner + out[:, 2:4].exp()], dim=1)
        boxes = boxes[out[:, 4].argsort(descending=True)]
        if CURED:
            suppress_matrix(boxes)
        else:
            suppress(boxes.tolist())  # planted
        if frame == 1:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
