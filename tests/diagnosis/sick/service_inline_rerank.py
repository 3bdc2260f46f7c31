"""Score and rerank search results; planted: an async handler runs the reranker on the loop."""
# expect: loop-blocked

import os
import subprocess
import sys
from pathlib import Path

import torch
import uvicorn
from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from torch import nn

CURED = "cured" in sys.argv
LOAD = Path(__file__).resolve().parents[1] / "service_load.py"
torch.set_num_threads(1)
scorer = nn.Linear(32, 1).requires_grad_(False)
reranker = nn.Sequential(
    nn.Linear(32, 512), nn.GELU(), nn.Linear(512, 1024), nn.GELU(), nn.Linear(1024, 1)
).requires_grad_(False)
passages = torch.randn(12_000, 32)
app = FastAPI()


class Query(BaseModel):
    features: list[float]


def best_passages(query):
    scores = torch.cat([reranker(chunk * query) for chunk in passages.split(500)])  # planted
    return scores.flatten().topk(10).indices.tolist()


@app.post("/score")
async def score(query: Query):
    return {"score": scorer(torch.tensor(query.features)).item()}


@app.post("/rerank")
async def rerank(query: Query):
    features = torch.tensor(query.features)
    if CURED:
        return {"passages": await run_in_threadpool(best_passages, features)}
    return {"passages": best_passages(features)}  # planted


if __name__ == "__main__":
    routes = ["/score:40", "/rerank:0.8"]
    subprocess.Popen([sys.executable, LOAD, str(os.getpid()), "service.sock", *routes])
    uvicorn.run(app, uds="service.sock", loop="asyncio", log_level="warning")
