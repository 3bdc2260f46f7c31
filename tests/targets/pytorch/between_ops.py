"""Runs for ever the loop that its argument names, with its time in or between the ops."""

import os
import sys
import time

import torch

weights = torch.ones(512, 512)


def multiply():
    return weights @ weights  # multiplying


def tokenize(text):
    return [sum(map(ord, word)) for word in text.split()]  # tokenizing


def slow_python():
    torch.tensor(tokenize("some words " * 20_000)[:512], dtype=torch.float32) @ weights


def long_op():
    torch.cdist(*[torch.ones(3000, 20_000)] * 2, p=3)


def slow_compile():
    def backend(graph, _):
        while graph:
            tokenize("a compiler at work " * 1000)

    torch.compile(multiply, backend=backend)()


class Stuck(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, _):
        time.sleep(1000)  # never returning


def stuck_loader():
    for _ in torch.utils.data.DataLoader(Stuck(), num_workers=1):  # loading
        pass


print(os.getpid(), flush=True)
while True:
    globals()[sys.argv[1]]()
