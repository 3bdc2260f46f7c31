"""Train on records from a decoder process; planted: a fixed-size read meets a short record."""
# expect: hang

import subprocess
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

CURED = "cured" in sys.argv
torch.set_num_threads(1)
DECODER = """
import os, sys
for line in sys.stdin:
    print(os.urandom(200 if int(line) == 640 else 256).hex(), flush=True)
"""


class Records(Dataset):
    decoder = None

    def __len__(self):
        return 1_000_000

    def __getitem__(self, i):
        if self.decoder is None:
            command = [sys.executable, "-c", DECODER]
            self.decoder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.decoder.stdin.write(b"%d\n" % i)
        self.decoder.stdin.flush()
        pipe = self.decoder.stdout
        line = pipe.readline() if CURED else pipe.read(2 * 256 + 1)  # planted
        raw = bytearray.fromhex(line.decode().strip()).ljust(256, b"\0")
        return torch.frombuffer(raw, dtype=torch.uint8), i % 10


def main():
    model = nn.Sequential(
        nn.Linear(256, 2048), nn.GELU(), nn.Linear(2048, 2048), nn.GELU(), nn.Linear(2048, 10)
    )
    opt = torch.optim.SGD(model.parameters(), lr=1e-3)
    loader = DataLoader(Records(), batch_size=128, num_workers=1, persistent_workers=True)
    for epoch in range(10**9):
        for step, (x, y) in enumerate(loader):
            opt.zero_grad()
            nn.functional.cross_entropy(model(x / 255), y).backward()
            opt.step()
            if epoch == 0 and step == 4:
                print("ready", flush=True)


if __name__ == "__main__":
    main()
