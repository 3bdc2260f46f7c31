"""Train with annealed noise; planted: the compiled loss specialises on a Python step counter."""
# expect: recompile

import sys

import torch
import torch._dynamo
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)
torch._dynamo.config.recompile_limit = 1_000_000
torch._dynamo.config.accumulated_recompile_limit = 1_000_000


@torch.compile(backend="eager", dynamic=False)  # planted
def denoising_loss(model, x, step):  # planted
    sigma = 0.5 + 100 / (step + 100)  # planted
    h = x + sigma * torch.randn_like(x)  # planted
    for block in model:
        h = h + block(h)
    return nn.functional.mse_loss(h, x)


def main():
    model = nn.ModuleList(
        nn.Sequential(nn.Linear(256, 768), nn.GELU(), nn.Linear(768, 256)) for _ in range(3)
    )
    opt = torch.optim.SGD(model.parameters(), lr=1e-2)
    for step in range(10**12):
        x = torch.randn(256, 256)
        opt.zero_grad()
        loss = denoising_loss(model, x, torch.tensor(float(step)) if CURED else step)  # planted
        loss.backward()
        opt.step()
        if step == 2:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
