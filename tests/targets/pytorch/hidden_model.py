"""Keeps its model as vLLM does: frozen out of the collector's sight, deep in a thread's locals."""

import collections
import gc
import json
import queue
import threading
import types
import weakref

import torch
from commands import serve

requests, replies = queue.Queue(), queue.Queue()


def new_model(part="encoder"):
    return torch.nn.Sequential(collections.OrderedDict({part: torch.nn.Linear(64, 32)}))


def engine():
    core = types.SimpleNamespace(worker=types.SimpleNamespace(models=[new_model()]))
    scratch = torch.ones(1)
    replies.put(weakref.ref(scratch))
    while True:
        request = requests.get()
        if request == "drop scratch":
            scratch = None
        elif request == "move to a library":
            json.hidden = core.worker.models.pop()
        elif request == "replace":
            core.worker.models[:] = [new_model("decoder")]
        else:
            (core.worker.models or [json.hidden])[0](torch.ones(4, 64))
        replies.put(None)


def ask(request):
    requests.put(request)
    replies.get()


def is_scratch_alive():
    return scratch_reference() is not None


threading.Thread(target=engine, daemon=True).start()
scratch_reference = replies.get()
gc.collect()
gc.freeze()
serve(globals())
