"""Segment scans; planted: each mask is kept until its feedback comes, which it rarely does."""
# expect: host-leak
# owner: awaiting_feedback

import logging
import os
import subprocess
import sys
import threading
from pathlib import Path

import torch
from flask import Flask, request
from torch import nn
from werkzeug.serving import make_server

CURED = "cured" in sys.argv
LOAD = Path(__file__).resolve().parents[1] / "service_load.py"
torch.set_num_threads(1)


class Segmenter:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(32, 160 * 160), nn.Sigmoid()).requires_grad_(False)
        self.lock = threading.Lock()
        self.awaiting_feedback = {}

    def segment(self, scan_id, features):
        mask = self.model(torch.tensor(features))  # planted
        with self.lock:
            self.awaiting_feedback[scan_id] = mask  # planted
            if CURED and len(self.awaiting_feedback) > 50:
                del self.awaiting_feedback[next(iter(self.awaiting_feedback))]
        return mask.mean().item()


segmenter = Segmenter()
app = Flask(__name__)


@app.post("/segment")
def segment():
    return {"coverage": segmenter.segment(request.json["id"], request.json["features"])}


@app.post("/feedback")
def feedback():
    with segmenter.lock:
        mask = segmenter.awaiting_feedback.pop(request.json["id"], None)
    return {"known": mask is not None}


if __name__ == "__main__":
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    subprocess.Popen([sys.executable, LOAD, str(os.getpid()), str(server.port), "/segment:30"])
    server.serve_forever()
