"""Embedding workers that finish a first round of jobs and wait for more."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import torch

torch.set_num_threads(1)
projection = torch.randn(64, 16)
jobs = queue.Queue()
results = {}


def embed(x):
    return torch.tanh(x @ projection)


def consume(pool):
    while True:
        key, x = jobs.get()
        results[key] = pool.submit(embed, x).result()
        jobs.task_done()


def main():
    shutdown = threading.Event()
    with ThreadPoolExecutor(4) as pool:
        for i in range(3):
            threading.Thread(target=consume, args=(pool,), name=f"jobs-{i}", daemon=True).start()
        for key in range(32):
            jobs.put((key, torch.randn(8, 64)))
        jobs.join()
        print("ready", flush=True)
        shutdown.wait()


if __name__ == "__main__":
    main()
