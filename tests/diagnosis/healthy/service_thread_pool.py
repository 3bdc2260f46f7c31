"""Score and rerank search results, with the slow reranker in the framework's thread pool."""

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
scorer = nn.Linear(32, 1).requires_grad_(False)
reranker = nn.Sequential(
    nn.Linear(32, 512), nn.GELU(), nn.Linear(512, 1024), nn.GELU(), nn.Linear(1024, 1)
).requires_grad_(False)
passages = torch.randn(6000, 32)
app = FastAPI()


class Query(BaseModel):
    features: list[float]


@app.post("/score")
async def score(query: Query):
    # One dot product costs less than a trip to another thread would.
    return {"score": scorer(torch.tensor(query.features)).item()}


# FastAPI runs a plain function in its thread pool, and torch releases the GIL while it computes.
@app.post("/rerank")
def rerank(query: Query):
    features = torch.tensor(query.features)
    scores = torch.cat([reranker(chunk * features) for chunk in passages.split(500)])
    return {"passages": scores.flatten().topk(10).indices.tolist()}


if __name__ == "__main__":
    routes = ["/score:40", "/rerank:2"]
    subprocess.Popen([sys.executable, LOAD, str(os.getpid()), "service.sock", *routes])
    uvicorn.run(app, uds="service.sock", loop="asyncio", log_level="warning")
