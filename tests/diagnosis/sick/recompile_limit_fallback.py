"""Embed documents; planted: static shapes exhaust the recompile limit, so it runs eagerly."""
# expect: recompile

import random
import sys

import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)


@torch.compile(backend="eager", dynamic=CURED)  # planted
def embed(encoder, tokens):  # planted
    hidden = tokens + encoder(tokens)  # planted
    return nn.functional.normalize(hidden.mean(0), dim=0)


@torch.no_grad()
def main():
    encoder = nn.Sequential(nn.Linear(512, 3072), nn.GELU(), nn.Linear(3072, 512)).eval()
    for document in range(10**12):
        length = 300 + document if document < 12 else random.randint(320, 480)
        tokens = torch.randn(length, 512)
        embed(encoder, tokens)  # planted
        if document == 12:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
