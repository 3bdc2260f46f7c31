"""Train an image classifier; planted: per-pixel Python augmentation with num_workers=0."""
# expect: input-bound

import random
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

CURED = "cured" in sys.argv
torch.set_num_threads(1)


def jitter(image, gamma):
    pixels = []
    for value in image.flatten().tolist():  # planted
        noisy = value**gamma + random.gauss(0.0, 0.05)  # planted
        pixels.append(min(1.0, max(0.0, noisy)))  # planted
    return torch.tensor(pixels).view_as(image)  # planted


class Images(Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, i):
        image, gamma = torch.rand(3, 32, 32), random.uniform(0.7, 1.4)
        if CURED:
            return (image**gamma + 0.05 * torch.randn_like(image)).clamp(0, 1), i % 10
        return jitter(image, gamma), i % 10  # planted


def main():
    layers = [nn.Conv2d(3, 48, 3, 1, 1), nn.GELU(), nn.Conv2d(48, 96, 3, 2, 1), nn.GELU()]
    layers += [nn.Conv2d(96, 96, 3, 2, 1), nn.GELU(), nn.Flatten(), nn.Linear(96 * 64, 10)]
    model = nn.Sequential(*layers)
    opt = torch.optim.SGD(model.parameters(), lr=1e-3)
    loader = DataLoader(Images(), batch_size=32, shuffle=True, num_workers=0)  # planted
    for epoch in range(10**9):
        for step, (x, y) in enumerate(loader):
            opt.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            opt.step()
            if epoch == 0 and step == 1:
                print("ready", flush=True)


if __name__ == "__main__":
    main()
