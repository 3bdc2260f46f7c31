"""Train on one pinned core; planted: an unrelated busy process shares that core for 60 s."""
# expect: noisy-neighbor

import os
import shlex
import subprocess
import sys

import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)
BUSY = """
import os, sys, time
os.sched_setaffinity(0, {int(sys.argv[1])})
deadline = time.monotonic() + 60
while time.monotonic() < deadline:
    sum(range(100_000))
"""


def start_neighbor(core):
    job = shlex.join([sys.executable, "-c", BUSY, str(core)])
    subprocess.Popen(["sh", "-c", f"{job} >/dev/null 2>&1 &"]).wait()


def main():
    core = max(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {core})
    model = nn.Sequential(nn.Linear(512, 1536), nn.GELU(), nn.Linear(1536, 512))
    opt = torch.optim.SGD(model.parameters(), lr=1e-2)
    if not CURED:
        start_neighbor(core)
    for step in range(10**12):
        x = torch.randn(320, 512)
        opt.zero_grad()
        nn.functional.mse_loss(model(x), x).backward()
        opt.step()
        if step == 3:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
