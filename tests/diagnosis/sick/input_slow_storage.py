"""Train on stored feature vectors; planted: one slow storage round trip for each sample."""
# expect: input-bound

import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

CURED = "cured" in sys.argv
torch.set_num_threads(1)


class Bucket:
    def __init__(self):
        self.rows = torch.randn(20_000, 512)

    def read(self, key):
        time.sleep(0.003)  # planted
        return self.rows[key]


class Features(Dataset):
    def __init__(self, bucket):
        self.bucket = bucket
        self.local = bucket.read(slice(None)) if CURED else None

    def __len__(self):
        return len(self.bucket.rows)

    def __getitem__(self, i):
        if self.local is not None:
            return self.local[i], i % 10
        return self.bucket.read(i), i % 10  # planted


def main():
    data = Features(Bucket())
    loader = DataLoader(data, 128, shuffle=True, num_workers=2, persistent_workers=True)
    model = nn.Sequential(
        nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 1024), nn.GELU(), nn.Linear(1024, 10)
    )
    opt = torch.optim.SGD(model.parameters(), lr=1e-3)
    for epoch in range(10**9):
        for step, (x, y) in enumerate(loader):
            opt.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            opt.step()
            if epoch == 0 and step == 1:
                print("ready", flush=True)


if __name__ == "__main__":
    main()
