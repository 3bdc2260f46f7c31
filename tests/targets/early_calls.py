"""Calls its functions as soon as it has defined them, and ends."""

import time


def work(depth):
    if depth:
        work(depth - 1)
    else:
        time.sleep(0.01)


start = time.perf_counter_ns()
for _ in range(5):
    work(3)
print(time.perf_counter_ns() - start)
