"""Score payments after awaiting a slow feature store: latency is high, but the loop is free."""

import asyncio
import contextlib
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import torch
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route
from torch import nn

LOAD = Path(__file__).resolve().parents[1] / "service_load.py"
torch.set_num_threads(1)
model = nn.Sequential(nn.Linear(48, 64), nn.ReLU(), nn.Linear(64, 1)).requires_grad_(False)


async def feature_store(reader, writer):
    # This stands in for a remote store whose latency has a long tail.
    with contextlib.closing(writer):
        history = random.Random(await reader.readline())
        await asyncio.sleep(1.2 if random.random() < 0.05 else random.uniform(0.1, 0.3))
        writer.write(json.dumps([history.random() for _ in range(8)]).encode() + b"\n")
        await writer.drain()


async def look_up(key):
    reader, writer = await asyncio.open_unix_connection("store.sock")
    with contextlib.closing(writer):
        writer.write(f"{key}\n".encode())
        return json.loads(await reader.readline())


async def score(request):
    payment = await request.json()
    user = payment["user"]
    card, device = await asyncio.gather(look_up(f"card/{user}"), look_up(f"device/{user}"))
    risk = model(torch.tensor(payment["features"] + card + device)).sigmoid()
    return JSONResponse({"risk": risk.item()})


@contextlib.asynccontextmanager
async def lifespan(app):
    async with await asyncio.start_unix_server(feature_store, "store.sock"):
        yield


app = Starlette(routes=[Route("/score", score, methods=["POST"])], lifespan=lifespan)


if __name__ == "__main__":
    routes = ["/score:25"]
    subprocess.Popen([sys.executable, LOAD, str(os.getpid()), "service.sock", *routes])
    uvicorn.run(app, uds="service.sock", loop="asyncio", log_level="warning")
