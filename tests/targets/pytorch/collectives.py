"""One rank of a Gloo job, whose store is the file in its argument."""

import os
import re
import sys
import threading

from commands import serve

store, rank, size = sys.argv[1], int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def join():
    global torch, distributed
    import torch
    from torch import distributed

    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=size)
    reduce()


def reduce():
    distributed.all_reduce(torch.ones(4))  # reducing


def begin_to_reduce():
    distributed.all_reduce(torch.ones(4), async_op=True)


def clean_text():
    re.match(r"(a+)+$", "a" * 64 + "!")  # backtracking


def wait_for_ever():
    threading.Event().wait()  # waiting


def evaluate():
    weights = torch.ones(256, 256)
    while True:
        weights @ weights


def dump_recorder(path, as_json):
    c10d = torch._C._distributed_c10d
    with open(path, "wb") as file:
        file.write(c10d._dump_fr_trace_json() if as_json else c10d._dump_fr_trace())


serve(globals())
