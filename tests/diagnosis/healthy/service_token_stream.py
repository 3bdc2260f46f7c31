"""Stream generated tokens: each response lasts seconds, but awaits after every tiny step."""

import asyncio
import os
import socket
import subprocess
import sys
from pathlib import Path

import torch
import uvicorn
from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Route
from torch import nn

LOAD = Path(__file__).resolve().parents[1] / "service_load.py"
torch.set_num_threads(1)
embedding = nn.Embedding(512, 32).requires_grad_(False)
cell = nn.GRUCell(32, 32).requires_grad_(False)
head = nn.Linear(32, 512).requires_grad_(False)


async def tokens(state):
    token = torch.zeros(1, dtype=torch.long)
    for _ in range(60):
        state = cell(embedding(token), state)
        token = head(state).softmax(-1).multinomial(1)[0]
        yield f"data: {token.item()}\n\n"
        # Tokens are paced for a reader, which also gives the other streams their turn.
        await asyncio.sleep(0.03)


async def generate(request):
    prompt = torch.tensor([(await request.json())["features"]])
    return StreamingResponse(tokens(prompt), media_type="text/event-stream")


app = Starlette(routes=[Route("/generate", generate, methods=["POST"])])


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    port = str(listener.getsockname()[1])
    subprocess.Popen([sys.executable, LOAD, str(os.getpid()), port, "/generate:4"])
    uvicorn.Server(uvicorn.Config(app, loop="uvloop", log_level="warning")).run([listener])
