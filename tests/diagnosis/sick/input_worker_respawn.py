"""Fine-tune on a small set; planted: each short epoch respawns workers that are slow to start."""
# expect: input-bound

import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, get_worker_info

CURED = "cured" in sys.argv
torch.set_num_threads(1)


class Clips(Dataset):
    table = None

    def __len__(self):
        return 8 * 16

    def __getitem__(self, i):
        return self.table[i] + torch.randn(16, 256), i % 10


def open_store(worker_id):
    time.sleep(1.2)  # planted
    generator = torch.Generator().manual_seed(0)
    get_worker_info().dataset.table = torch.randn(128, 16, 256, generator=generator)


def main():
    loader = DataLoader(  # planted
        Clips(),
        batch_size=16,
        shuffle=True,
        num_workers=2,
        worker_init_fn=open_store,  # planted
        persistent_workers=CURED,  # planted
    )
    model = nn.Sequential(
        nn.Linear(256, 1536), nn.GELU(), nn.Linear(1536, 1536), nn.GELU(), nn.Linear(1536, 10)
    )
    opt = torch.optim.SGD(model.parameters(), lr=1e-3)
    for epoch in range(10**9):
        for x, y in loader:  # planted
            opt.zero_grad()
            nn.functional.cross_entropy(model(x).mean(1), y).backward()
            opt.step()
        if epoch == 0:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
