"""Train on photo thumbnails; planted: workers decode and shrink full-size JPEGs every time."""
# expect: input-bound

import io
import sys

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset

CURED = "cured" in sys.argv
torch.set_num_threads(1)
STORED_SIZE = (64, 64) if CURED else (1280, 960)  # planted


def make_jpeg():
    pixels = np.random.randint(0, 256, (120, 160, 3), dtype=np.uint8)
    out = io.BytesIO()
    Image.fromarray(pixels).resize(STORED_SIZE).save(out, "JPEG", quality=92)
    return out.getvalue()


class Photos(Dataset):
    def __init__(self):
        self.files = [make_jpeg() for _ in range(7)]

    def __len__(self):
        return 100_000

    def __getitem__(self, i):
        image = Image.open(io.BytesIO(self.files[i % 7])).convert("RGB")  # planted
        image = image.resize((64, 64), Image.Resampling.LANCZOS)  # planted
        return torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255, i % 10


def main():
    loader = DataLoader(Photos(), 16, shuffle=True, num_workers=2, persistent_workers=True)
    layers = [nn.Conv2d(3, 64, 3, 2, 1), nn.GELU(), nn.Conv2d(64, 96, 3, 2, 1), nn.GELU()]
    layers += [nn.Conv2d(96, 128, 3, 2, 1), nn.GELU(), nn.Flatten(), nn.Linear(128 * 64, 10)]
    model = nn.Sequential(*layers)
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
