"""Two spawned workers, each of which calls `negate` 50 times as soon as it has started."""

import multiprocessing

import torch


def negate():
    torch.ones(1).neg()


def work():
    for _ in range(50):
        negate()


if __name__ == "__main__":
    for _ in range(2):
        (worker := multiprocessing.get_context("spawn").Process(target=work)).start()
        worker.join()
