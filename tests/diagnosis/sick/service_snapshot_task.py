"""Keep user profiles fresh; planted: a background task compresses snapshots on the loop."""
# expect: loop-blocked

import asyncio
import contextlib
import gzip
import os
import subprocess
import sys
from pathlib import Path

import torch
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from torch import nn

CURED = "cured" in sys.argv
LOAD = Path(__file__).resolve().parents[1] / "service_load.py"
torch.set_num_threads(1)
encoder = nn.Sequential(nn.Linear(32, 256), nn.Tanh()).requires_grad_(False)
profiles = torch.randn(10_000, 256)


class Event(BaseModel):
    user: int
    features: list[float]


def save(snapshot):
    Path("profiles.gz").write_bytes(gzip.compress(snapshot))  # planted


async def keep_snapshots():
    while True:
        await asyncio.sleep(3)
        snapshot = profiles.numpy().tobytes()
        if CURED:
            await asyncio.to_thread(save, snapshot)
        else:
            save(snapshot)  # planted


@contextlib.asynccontextmanager
async def lifespan(app):
    task = asyncio.create_task(keep_snapshots())
    yield
    task.cancel()


app = FastAPI(lifespan=lifespan)


@app.post("/event")
async def record(event: Event):
    profile = profiles[event.user].lerp_(encoder(torch.tensor(event.features)), 0.1)
    return {"interest": profile.argmax().item()}


if __name__ == "__main__":
    routes = ["/event:40"]
    subprocess.Popen([sys.executable, LOAD, str(os.getpid()), "service.sock", *routes])
    uvicorn.run(app, uds="service.sock", loop="uvloop", log_level="warning")
