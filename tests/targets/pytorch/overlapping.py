"""Labels in asyncio tasks and in greenlets, which overlap on one thread."""

import asyncio

import greenlet
import torch
from commands import serve
from torch.profiler import record_function

ONE = torch.ones(1)
OPS = {"even": torch.sin, "odd": torch.cos}


def serve_in_tasks(count):
    async def request(label):
        with record_function(label):
            for _ in range(3):
                OPS[label](ONE)
                await asyncio.sleep(0)
        torch.neg(ONE)

    async def main():
        await asyncio.gather(*(request(["even", "odd"][number % 2]) for number in range(count)))

    with record_function("server"):
        asyncio.run(main())


def serve_in_greenlets(count):
    def request(label):
        with record_function(label):
            for _ in range(3):
                OPS[label](ONE)
                hub.switch()
        torch.neg(ONE)

    hub, requests = greenlet.getcurrent(), [greenlet.greenlet(request) for _ in range(count)]
    for _ in range(4):
        for number, each in enumerate(requests):
            each.switch(["even", "odd"][number % 2])


def open_without_tasks(count):
    labels = [record_function("open").__enter__() for _ in range(count)]
    torch.neg(ONE)
    for label in labels:
        label.__exit__(None, None, None)


serve(globals())
