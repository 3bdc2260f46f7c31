"""Recommend products; planted: kept result pages set off full collections of a big catalog."""
# expect: gc-pause

import collections
import gc
import os
import subprocess
import sys
from pathlib import Path

import torch
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

CURED = "cured" in sys.argv
LOAD = Path(__file__).resolve().parents[1] / "service_load.py"
torch.set_num_threads(1)
PRODUCTS, CANDIDATES = 150_000, 3000
model = torch.nn.Linear(32, CANDIDATES).requires_grad_(False)
catalog = [{"sku": sku, "tags": [sku % 7, sku % 31]} for sku in range(PRODUCTS)]  # planted
# Recent rankings are kept so that a later page does not need the model again.
rankings = collections.deque(maxlen=20)
app = FastAPI()
if CURED:
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


class Visit(BaseModel):
    user: int
    features: list[float]


@app.post("/recommend")
async def recommend(visit: Visit):
    scores, order = model(torch.tensor(visit.features)).sort(descending=True)
    pairs = zip((order + visit.user * 14).tolist(), scores.tolist(), strict=True)
    ranking = [{"product": catalog[sku], "scores": [score]} for sku, score in pairs]  # planted
    rankings.append(ranking)  # planted
    return {"skus": [entry["product"]["sku"] for entry in ranking[:10]]}


if __name__ == "__main__":
    routes = ["/recommend:25"]
    subprocess.Popen([sys.executable, LOAD, str(os.getpid()), "service.sock", *routes])
    uvicorn.run(app, uds="service.sock", loop="asyncio", log_level="warning")
