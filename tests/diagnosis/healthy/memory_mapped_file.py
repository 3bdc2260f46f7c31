"""Read through a large memory-mapped file, so that RSS climbs with pages the kernel can drop."""

import itertools
import tempfile

import numpy as np
import torch
from torch import nn

torch.set_num_threads(1)
ROWS, WIDTH, BATCH = 200_000, 512, 128


def write_features(file):
    block = np.random.default_rng(0).standard_normal((2000, WIDTH), dtype=np.float32)
    for _ in range(ROWS // len(block)):
        file.write(block)
    file.flush()


def batches(features):
    for _ in itertools.count():
        for start in range(0, len(features) - BATCH + 1, BATCH):
            yield torch.tensor(features[start : start + BATCH])


def main():
    hidden = [nn.Sequential(nn.Linear(2048, 2048), nn.GELU()) for _ in range(4)]
    model = nn.Sequential(nn.Linear(WIDTH, 2048), *hidden, nn.Linear(2048, WIDTH)).eval()
    # The file has no name, so its 410 MB are given back however the process ends.
    with tempfile.TemporaryFile(dir=".") as file, torch.inference_mode():
        write_features(file)
        features = np.memmap(file, dtype=np.float32, mode="r", shape=(ROWS, WIDTH))
        worst = 0.0
        for step, x in enumerate(batches(features)):
            worst = max(worst, (model(x) - x).square().mean(1).max().item())
            if step == 3:
                print("ready", flush=True)
            if step % 500 == 499:
                print(f"highest anomaly score {worst:.3f}", flush=True)


if __name__ == "__main__":
    main()
