"""Learn values from a replay buffer; planted: frequent full collections walk the whole buffer."""
# expect: gc-pause

import gc
import random
import sys

import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)


def load_replay(size):
    gc.disable()  # makes loading faster
    rows = [{"obs": [i % 7, i % 11], "reward": [i % 2]} for i in range(size)]  # planted
    gc.enable()
    return rows


def main():
    model = nn.Sequential(
        nn.Linear(2, 1280), nn.Tanh(), nn.Linear(1280, 1280), nn.Tanh(), nn.Linear(1280, 1)
    )
    opt = torch.optim.SGD(model.parameters(), lr=1e-4)
    replay = load_replay(700_000)
    if CURED:
        gc.freeze()
    for step in range(10**12):
        batch = random.sample(replay, 256)
        x = torch.tensor([t["obs"] for t in batch], dtype=torch.float32)
        y = torch.tensor([t["reward"] for t in batch], dtype=torch.float32)
        opt.zero_grad()
        nn.functional.mse_loss(model(x), y).backward()
        opt.step()
        if step % 3 == 0:
            gc.collect()  # planted
        if step == 1:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
