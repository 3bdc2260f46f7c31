"""Loads until it gets a line, and then calls its function as soon as it has defined it."""

import os
import time

print(os.getpid(), flush=True)
input()


def work(depth):
    if depth:
        work(depth - 1)
    else:
        time.sleep(0.01)


start = time.perf_counter_ns()
for _ in range(5):
    work(3)
print(time.perf_counter_ns() - start, flush=True)
input()
