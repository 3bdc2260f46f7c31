"""Serve per-user heat maps from a cache that grows quickly for a few seconds, then evicts."""

import functools
import logging
import os
import subprocess
import sys
from pathlib import Path

import torch
from flask import Flask, request
from torch import nn
from werkzeug.serving import make_server

LOAD = Path(__file__).resolve().parents[1] / "service_load.py"
torch.set_num_threads(1)
model = nn.Sequential(nn.Embedding(10_000, 32), nn.Linear(32, 160 * 160)).requires_grad_(False)
app = Flask(__name__)


@functools.lru_cache(maxsize=128)
def heat_map(user):
    return model(torch.tensor(user)).view(160, 160)


@app.post("/hotspot")
def hotspot():
    row, column = divmod(heat_map(request.json["user"]).argmax().item(), 160)
    return {"row": row, "column": column}


if __name__ == "__main__":
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    subprocess.Popen([sys.executable, LOAD, str(os.getpid()), str(server.port), "/hotspot:30"])
    server.serve_forever()
