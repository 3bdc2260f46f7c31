"""Train a classifier; planted: the logits of every step are kept in a list for a later metric."""
# expect: leak

import sys

import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)
CLASSES = 192
MAX_KEPT = 2500  # about 500 MB, where growth stops so that the host survives


def main():
    model = nn.Sequential(
        nn.Linear(512, 1024), nn.GELU(), nn.Linear(1024, 1024), nn.GELU(), nn.Linear(1024, CLASSES)
    )
    opt = torch.optim.SGD(model.parameters(), lr=1e-2)
    outputs, correct = [], 0
    for step in range(10**12):
        x, y = torch.randn(256, 512), torch.randint(CLASSES, (256,))
        logits = model(x)  # planted
        opt.zero_grad()
        nn.functional.cross_entropy(logits, y).backward()
        opt.step()
        if CURED:
            correct += (logits.argmax(1) == y).sum().item()
        else:
            outputs.append((logits.detach().clone(), y))  # planted
            del outputs[:-MAX_KEPT]
        if step == 3:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
