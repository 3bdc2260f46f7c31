"""Train with gradients accumulated over six micro-batches, clipping and a warm-up schedule."""

import torch
from torch import nn

torch.set_num_threads(1)
ACCUMULATE = 6


def main():
    model = nn.Sequential(
        nn.Linear(512, 1024), nn.GELU(), nn.Linear(1024, 1024), nn.GELU(), nn.Linear(1024, 100)
    )
    opt = torch.optim.AdamW(model.parameters(), lr=3e-4)
    schedule = torch.optim.lr_scheduler.LambdaLR(opt, lambda step: min(1.0, (step + 1) / 100))
    for micro in range(1, 10**12):
        x, y = torch.randn(192, 512), torch.randint(100, (192,))
        (nn.functional.cross_entropy(model(x), y) / ACCUMULATE).backward()
        if micro % ACCUMULATE == 0:
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            opt.step()
            schedule.step()
            opt.zero_grad()
        if micro == 2 * ACCUMULATE:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
