"""Starts its ops the moment that torch is imported. Its argument says how it goes on."""

import multiprocessing
import os
import signal
import sys


def work(count):
    import torch

    one = torch.ones(1)
    for _ in range(count):
        torch.neg(one)


def work_until_told(pipe):
    import torch

    while not pipe.poll(0.01):
        torch.abs(torch.ones(1))


if __name__ == "__main__":
    work(3)
    if sys.argv[1] == "spawn":
        child = multiprocessing.get_context("spawn").Process(target=work, args=(5,))
        child.start()
        child.join()
    elif sys.argv[1] == "fork":
        ours, theirs = multiprocessing.Pipe()
        multiprocessing.get_context("fork").Process(target=work_until_told, args=(theirs,)).start()
        sys.stdin.read()
        ours.send("stop")
    elif sys.argv[1] == "talk":
        signal.signal(signal.SIGUSR1, lambda *_: print("still here"))
        print(f"\x1b[1m[b]pid {os.getpid()}[/b]\x1b[0m")
        while True:
            signal.pause()
    else:
        print("last words", file=sys.stderr)
        sys.exit(int(sys.argv[1]))
