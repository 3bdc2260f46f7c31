"""Runs cells in a Jupyter kernel, over unix sockets, and interrupts one: `OUTCOME ROUNDS`."""

import collections
import json
import os
import sys
import time

from jupyter_client.manager import KernelManager

SECONDS_A_ROUND = 10
SET_UP = """
import asyncio, os, subprocess, threading, time, torch
torch.manual_seed(0)
model = torch.nn.Linear(8, 8)
class Noisy:
    def __del__(self):
        threads.append(threading.current_thread() is threading.main_thread())
"""
CELLS = {
    "computed": "sum(model(torch.ones(8)).sum().item() for _ in range(2000))",
    "finalized": "threads = []; held = Noisy(); model(torch.ones(8)); del held; threads",
    "awaited": "await asyncio.sleep(0.2, 'rested')",
    "shell": "subprocess.check_output(['echo', 'hello'])",
    "failed": "model(torch.ones(3))",
    "interrupted": "os.mknod('looping')\nwhile True: time.sleep(0.01)",
}


def interrupt_once_looping(manager):
    """A file is the signal, since an interrupt can break the kernel's own code for printing."""
    while not os.path.exists("looping"):
        time.sleep(0.01)
    os.remove("looping")
    manager.interrupt_kernel()


def work(manager, client, cell):
    outputs = []

    def note(message):
        content = message["content"]
        if "looping" in content.get("code", ""):
            interrupt_once_looping(manager)
        elif message["msg_type"] in ("execute_result", "error", "stream"):
            shown = content.get("data", {}).get("text/plain")
            outputs.append(shown or content.get("ename") or content["text"])

    client.execute_interactive(cell, output_hook=note, stop_on_error=False, timeout=120)
    return "".join(outputs)


def main(path, rounds):
    manager = KernelManager(transport="ipc", ip="kernel")
    manager.start_kernel()
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(120)
        seen = collections.defaultdict(set, {"set up": {work(manager, client, SET_UP)}})
        deadline = time.monotonic() + SECONDS_A_ROUND * int(rounds)
        while time.monotonic() < deadline:
            for name, cell in CELLS.items():
                seen[name].add(work(manager, client, cell))
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
    with open(path, "w") as file:
        json.dump({name: sorted(outputs) for name, outputs in seen.items()}, file)


main(*sys.argv[1:])
