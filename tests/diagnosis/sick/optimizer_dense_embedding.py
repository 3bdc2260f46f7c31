"""Train a click model; planted: dense AdamW over a large embedding table at a tiny batch."""
# expect: optimizer-bound

import sys

import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)
IDS = 200_000
BATCH = 2048 if CURED else 8  # planted


def main():
    table = nn.Embedding(IDS, 64, sparse=CURED)  # planted
    tower = nn.Sequential(
        nn.Linear(128, 768), nn.GELU(), nn.Linear(768, 512), nn.GELU(), nn.Linear(512, 1)
    )
    if CURED:
        table_opt = torch.optim.SparseAdam(list(table.parameters()), lr=1e-3)
    else:
        table_opt = torch.optim.AdamW(table.parameters(), lr=1e-3)  # planted
    tower_opt = torch.optim.AdamW(tower.parameters(), lr=1e-4)
    for step in range(10**12):
        pairs, clicked = torch.randint(IDS, (BATCH, 2)), torch.rand(BATCH, 1).round()
        logits = tower(table(pairs).flatten(1))
        table_opt.zero_grad()
        tower_opt.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(logits, clicked).backward()
        table_opt.step()  # planted
        tower_opt.step()
        if step == 1:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
