"""Train while filling a preallocated feature bank, whose pages become resident only gradually."""

import itertools

import numpy as np
import torch
from torch import nn

torch.set_num_threads(1)
BATCH, WIDTH = 128, 256


class FeatureBank:
    def __init__(self, batches):
        self.features = np.empty((batches, BATCH, WIDTH), dtype=np.float32)
        self.written = 0

    def push(self, features):
        self.features[self.written % len(self.features)] = features
        self.written += 1

    def sample(self, rng):
        return self.features[rng.integers(min(self.written, len(self.features)))]


def main():
    encoder = nn.Sequential(
        nn.Linear(512, 1536), nn.GELU(), nn.Linear(1536, 1536), nn.GELU(), nn.Linear(1536, WIDTH)
    )
    opt = torch.optim.SGD(encoder.parameters(), lr=1e-2)
    bank = FeatureBank(batches=5000)  # All 650 MB are allocated here and nothing is added later.
    rng = np.random.default_rng(0)
    for step in itertools.count():
        x = torch.randn(BATCH, 512)
        views = torch.cat([x, x + 0.5 * torch.randn_like(x)])
        queries, keys = nn.functional.normalize(encoder(views)).chunk(2)
        bank.push(keys.detach().numpy())
        candidates = torch.cat([keys, torch.from_numpy(bank.sample(rng))])
        loss = nn.functional.cross_entropy(queries @ candidates.T / 0.2, torch.arange(BATCH))
        opt.zero_grad()
        loss.backward()
        opt.step()
        if step == 3:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
