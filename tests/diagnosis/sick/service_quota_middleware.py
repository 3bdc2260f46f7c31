"""Serve a classifier; planted: middleware asks a quota service through a blocking client."""
# expect: loop-blocked

import asyncio
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from xmlrpc.client import ServerProxy
from xmlrpc.server import SimpleXMLRPCServer

import torch
import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.responses import JSONResponse
from starlette.routing import Route

CURED = "cured" in sys.argv
LOAD = Path(__file__).resolve().parents[1] / "service_load.py"
torch.set_num_threads(1)
model = torch.nn.Linear(32, 8).requires_grad_(False)
# This stands in for a billing system in another region.
billing = SimpleXMLRPCServer(("127.0.0.1", 0), logRequests=False)
billing.register_function(lambda path: time.sleep(0.18) or True, "charge")
threading.Thread(target=billing.serve_forever, daemon=True).start()


def charge(path):
    with ServerProxy(f"http://127.0.0.1:{billing.server_address[1]}") as client:
        return client.charge(path)  # planted


class Quota:
    def __init__(self, app):
        self.app = app

    async def __call__(self, scope, receive, send):
        if (path := scope.get("path", "")).startswith("/paid/"):
            allowed = await asyncio.to_thread(charge, path) if CURED else charge(path)  # planted
            if not allowed:
                return await JSONResponse({"error": "over quota"}, 429)(scope, receive, send)
        return await self.app(scope, receive, send)


async def classify(request):
    features = torch.tensor((await request.json())["features"])
    return JSONResponse({"label": model(features).argmax().item()})


async def explain(request):
    features = torch.tensor((await request.json())["features"])
    return JSONResponse({"weights": (model.weight[model(features).argmax()] * features).tolist()})


app = Starlette(middleware=[Middleware(Quota)])
app.routes.append(Route("/classify", classify, methods=["POST"]))
app.routes.append(Route("/paid/explain", explain, methods=["POST"]))


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    port = str(listener.getsockname()[1])
    routes = ["/classify:40", "/paid/explain:1"]
    subprocess.Popen([sys.executable, LOAD, str(os.getpid()), port, *routes])
    uvicorn.Server(uvicorn.Config(app, loop="uvloop", log_level="warning")).run([listener])
