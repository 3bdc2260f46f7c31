"""Train and log each step; planted: after 7 s the tracker throttles and the loop waits for it."""
# expect: slowdown

import queue
import sys
import threading
import time

import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)


class Tracker:
    def __init__(self):
        self.quota_ends, self.latest = None, None

    def log(self, record):
        if self.quota_ends is None:
            self.quota_ends = time.monotonic() + 7
        if time.monotonic() > self.quota_ends:
            time.sleep(0.16)  # planted
        self.latest = record


def upload(tracker, pending):
    while True:
        tracker.log(pending.get())


def main():
    model = nn.Sequential(nn.Linear(512, 1536), nn.GELU(), nn.Linear(1536, 512))
    opt = torch.optim.SGD(model.parameters(), lr=1e-2)
    tracker, pending = Tracker(), queue.Queue(maxsize=16)
    if CURED:
        threading.Thread(target=upload, args=(tracker, pending), daemon=True).start()
    for step in range(10**12):
        x = torch.randn(320, 512)
        loss = nn.functional.mse_loss(model(x), x)
        opt.zero_grad()
        loss.backward()
        opt.step()
        record = {"step": step, "loss": loss.item()}
        if not CURED:
            tracker.log(record)  # planted
        elif not pending.full():
            pending.put(record)
        if step == 0:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
