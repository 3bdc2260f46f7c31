"""Train a compiled model, which recompiles once when the batch grows after two warm-up steps."""

import torch
from torch import nn

torch.set_num_threads(1)


@torch.compile(backend="aot_eager")
def reconstruction_loss(model, x):
    return nn.functional.mse_loss(model(x), x)


def main():
    model = nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 512))
    opt = torch.optim.SGD(model.parameters(), lr=1e-2, momentum=0.9)
    for step in range(10**12):
        x = torch.randn(96 if step < 2 else 384, 512)
        opt.zero_grad()
        reconstruction_loss(model, x).backward()
        opt.step()
        if step == 3:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
