"""Train on a large, constant in-memory dataset that two forked DataLoader workers share."""

import itertools

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

torch.set_num_threads(1)


class Images(Dataset):
    def __init__(self, count):
        rng = np.random.default_rng(0)
        # One array, unlike a list of objects, stays shared after a fork: reads dirty no pages.
        self.images = rng.integers(0, 256, (count, 3, 64, 64), dtype=np.uint8)
        self.labels = rng.integers(0, 10, count)

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return torch.from_numpy(self.images[index]).float() / 255, self.labels[index]


def main():
    loader = DataLoader(
        Images(32_000),
        batch_size=32,
        shuffle=True,
        num_workers=2,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    model = nn.Sequential(
        nn.Conv2d(3, 48, 5, stride=2),
        nn.ReLU(),
        nn.Conv2d(48, 96, 3),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(96, 10),
    )
    opt = torch.optim.SGD(model.parameters(), lr=1e-2, momentum=0.9)
    for epoch in itertools.count():
        for step, (images, labels) in enumerate(loader):
            opt.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            opt.step()
            if epoch == 0 and step == 5:
                print("ready", flush=True)


if __name__ == "__main__":
    main()
