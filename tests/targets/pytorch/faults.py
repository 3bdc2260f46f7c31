"""Loops for ever, healthy or with a fault planted. `switch` changes to another loop."""

import collections
import random
import sys
import threading
import time

import torch
from commands import serve

import liveprof

kept, cache, layers = [], {}, []
recent = collections.deque(maxlen=100)
weights, state = torch.ones(256, 256), {"loop": sys.argv[1], "rows": 64, "count": 0}
generator = random.Random(0)


def compute(rows=8):
    return torch.ones(rows, 256) @ weights


def leak():
    kept.append(compute(64).clone())  # the leak
    time.sleep(0.05)


def idle():
    time.sleep(0.05)


def bounded():
    recent.append(compute(64).clone())
    time.sleep(0.05)


def filling_cache():
    cache.setdefault(generator.randrange(120), compute(64))
    time.sleep(0.03)


def growing_kv_cache():
    """Each request takes longer than a leak does to show."""
    state["count"] += 1
    state["kv"] = torch.cat([state["kv"], compute(2)]) if state["count"] % 350 > 1 else compute()
    time.sleep(0.05)


def loading():
    layers.append(torch.nn.Linear(256, 256))
    time.sleep(0.05)


def warm_up():
    state["count"] += 1
    with liveprof.span("request"):
        compute()
        time.sleep(0.2 if state["count"] < 20 else 0.02)


def multiply():
    compute(state["rows"])
    liveprof.step()


def now_and_then():
    compute(512)
    time.sleep(0.05)


def switch(loop, rows=64):
    state.update(loop=loop, rows=rows)


def run():
    while True:
        globals()[state["loop"]]()


# Not the other way round: a second OpenMP team would keep the first from spinning on two cores.
threading.Thread(target=serve, args=(globals(),), daemon=True).start()
run()
