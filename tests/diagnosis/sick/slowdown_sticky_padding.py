"""Train a text classifier; planted: one long text, 7 s in, widens every later batch for good."""
# expect: slowdown

import random
import sys
import time

import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)


def stream():
    outlier_at = time.monotonic() + 7
    while True:
        texts = [torch.randint(1, 1000, (random.randint(56, 64),)) for _ in range(8)]
        if time.monotonic() >= outlier_at:
            texts[0], outlier_at = torch.randint(1, 1000, (224,)), float("inf")
        yield texts


def train_step(model, opt, ids):
    logits = model(ids).mean(1)  # planted
    opt.zero_grad()
    nn.functional.cross_entropy(logits, torch.randint(4, (len(ids),))).backward()  # planted
    opt.step()


def main():
    layers = [nn.Embedding(1000, 256), nn.Linear(256, 768), nn.GELU(), nn.Linear(768, 768)]
    model = nn.Sequential(*layers, nn.GELU(), nn.Linear(768, 4))
    opt = torch.optim.SGD(model.parameters(), lr=1e-3)
    width = 64
    train_step(model, opt, torch.randint(1000, (8, width)))
    print("ready", flush=True)
    for texts in stream():
        if CURED:
            texts = [text[:width] for text in texts]
        width = max(width, *map(len, texts))  # planted
        ids = torch.stack([nn.functional.pad(t, (0, width - len(t))) for t in texts])  # planted
        train_step(model, opt, ids)  # planted


if __name__ == "__main__":
    main()
