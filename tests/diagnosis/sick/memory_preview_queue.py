"""Segment video; planted: masks are queued for a preview thread faster than it takes them."""
# expect: host-leak
# owner: previews

import itertools
import queue
import sys
import threading
import time

import numpy as np
import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)
SAFETY_STOP = 5000  # Growth stops here, at about 1 GB, so that the host survives.
PALETTE = np.random.default_rng(0).integers(0, 256, (8, 3), dtype=np.uint8)


class PreviewWriter(threading.Thread):
    def __init__(self):
        super().__init__(name="preview", daemon=True)
        self.previews = queue.Queue()

    def submit(self, mask):
        # The remedy is to drop frames while the writer is behind.
        if self.previews.qsize() < (4 if CURED else SAFETY_STOP):
            self.previews.put(PALETTE.take(mask, axis=0))  # planted

    def run(self):
        while True:
            np.save("preview.npy", self.previews.get())
            time.sleep(0.5)  # The dashboard refreshes twice a second.


def segment(writer):
    model = nn.Sequential(
        nn.Conv2d(3, 64, 4, stride=4),
        nn.ReLU(),
        nn.Conv2d(64, 128, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(128, 128, 3, padding=1),
        nn.ReLU(),
        nn.ConvTranspose2d(128, len(PALETTE), 4, stride=4),
    ).eval()
    for index in itertools.count():
        with torch.inference_mode():
            mask = model(torch.rand(1, 3, 256, 256))[0].max(0).indices
        writer.submit(mask.numpy())  # planted
        if index == 5:
            print("ready", flush=True)
        time.sleep(0.01)


if __name__ == "__main__":
    preview_writer = PreviewWriter()
    preview_writer.start()
    segment(preview_writer)
