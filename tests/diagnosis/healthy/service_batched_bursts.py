"""Classify through a bounded batching queue that absorbs bursts on top of a steady trickle."""

import asyncio
import contextlib
import os
import subprocess
import sys
from pathlib import Path

import torch
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from torch import nn

LOAD = Path(__file__).resolve().parents[1] / "service_load.py"
torch.set_num_threads(1)
model = nn.Sequential(
    nn.Linear(32, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10)
).requires_grad_(False)
waiting = asyncio.Queue(maxsize=256)


class Sample(BaseModel):
    features: list[float]


async def run_batches():
    while True:
        batch = [await waiting.get()]
        # A short wait lets the rest of a burst share this pass through the model.
        await asyncio.sleep(0.02)
        while len(batch) < 16 and not waiting.empty():
            batch.append(waiting.get_nowait())
        logits = await asyncio.to_thread(model, torch.tensor([row for row, _ in batch]))
        for (_, answer), label in zip(batch, logits.argmax(1).tolist(), strict=True):
            if not answer.cancelled():
                answer.set_result(label)


@contextlib.asynccontextmanager
async def lifespan(app):
    task = asyncio.create_task(run_batches())
    yield
    task.cancel()


app = FastAPI(lifespan=lifespan)


@app.post("/classify")
@app.post("/import")
async def classify(sample: Sample):
    answer = asyncio.get_running_loop().create_future()
    await waiting.put((sample.features, answer))
    return {"label": await answer}


if __name__ == "__main__":
    routes = ["/classify:20", "/import:0.5:32"]
    subprocess.Popen([sys.executable, LOAD, str(os.getpid()), "service.sock", *routes])
    uvicorn.run(app, uds="service.sock", loop="uvloop", log_level="warning")
