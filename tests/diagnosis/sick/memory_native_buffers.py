"""Denoise scans; planted: the buffer that a C library returns for each scan is never freed."""
# expect: host-leak

import ctypes
import itertools
import sys
import time

import numpy as np
import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)
LAST_LEAKY_SCAN = 3800  # Growth stops here, at about 1 GB, so that the host survives.
SIDE = 256

libc = ctypes.CDLL(None)
libc.malloc.argtypes, libc.malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
libc.free.argtypes, libc.free.restype = [ctypes.c_void_p], None


def decode(raw):
    """Stand in for a C decoder, whose caller owns the buffer that it returns."""
    pointer = libc.malloc(raw.nbytes)  # planted
    ctypes.memmove(pointer, raw.ctypes.data, raw.nbytes)  # planted
    return pointer


def load_scan(index, raw):
    pointer = decode(raw)  # planted
    view = np.ctypeslib.as_array(ctypes.cast(pointer, ctypes.POINTER(ctypes.c_float)), raw.shape)
    scan = torch.tensor(view)
    if CURED or index > LAST_LEAKY_SCAN:
        libc.free(pointer)
    return scan


@torch.no_grad()
def main():
    model = nn.Sequential(
        nn.Conv2d(1, 64, 4, stride=4),
        nn.ReLU(),
        nn.Conv2d(64, 64, 5, padding=2),
        nn.ReLU(),
        nn.ConvTranspose2d(64, 1, 4, stride=4),
    ).eval()
    rng = np.random.default_rng(0)
    for index in itertools.count():
        scan = load_scan(index, rng.random((1, 1, SIDE, SIDE), dtype=np.float32))
        residual = (model(scan) - scan).abs().mean().item()
        if index == 5:
            print("ready", flush=True)
        if index % 1000 == 999:
            print(f"scan {index}: residual {residual:.3f}", flush=True)
        time.sleep(0.015)


if __name__ == "__main__":
    main()
