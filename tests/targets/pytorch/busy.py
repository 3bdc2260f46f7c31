"""Tiny ops at full speed, in a thread. `switch` changes what it does between them."""

import collections
import threading
import time

import torch
from commands import serve

torch.set_num_threads(1)
model = torch.nn.Linear(1, 1)
ONE, SMALL, LARGE, SQUARE = map(torch.ones, (1, 1024, 1 << 16, (160, 160)))
kept, recent = [], collections.deque(maxlen=200)
state = {"between": "nothing", "rounds": 0}


def nothing():
    pass


def mix():
    torch.mm(SQUARE, SQUARE)
    with torch.profiler.record_function("label"):
        for _ in range(50):
            torch.neg(ONE)


def churn():
    recent.extend((SMALL.clone(), LARGE.clone())[: 1 + (state["rounds"] % 8 == 0)])


def leak_small():
    kept.append((SMALL + 1).clone())  # the small leak


def leak_large():
    if time.monotonic() > state.get("due", 0):
        state["due"] = time.monotonic() + 0.05
        kept.append((LARGE + 1).clone())  # the large leak


def switch(between):
    state["between"] = between


def let_go():
    switch("nothing")
    time.sleep(0.1)
    recent.clear()


def rounds():
    return state["rounds"]


def run():
    # It holds for one thread. A team of two would spend a busy machine's time at its barriers.
    torch.set_num_threads(1)
    while True:
        for _ in range(200):
            torch.add(ONE, ONE)
        globals()[state["between"]]()
        state["rounds"] += 1


threading.Thread(target=run, daemon=True).start()
serve(globals())
