"""Serve an image model with asyncio; planted: request bodies are forgotten only on failure."""
# expect: host-leak
# owner: in_flight

import asyncio
import itertools
import random
import sys

import numpy as np
import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)
LAST_LEAKY_REQUEST = 5000  # Growth stops here, at about 1 GB, so that the host survives.
SIDE = 256


class Service:
    def __init__(self):
        self.model = nn.Sequential(
            nn.Conv2d(3, 64, 7, stride=4),
            nn.ReLU(),
            nn.Conv2d(64, 128, 3),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(128, 20),
        ).eval()
        # Bodies are held so that unanswered requests could be replayed after a model reload.
        self.in_flight = {}

    @torch.inference_mode()
    def classify(self, body):
        pixels = np.frombuffer(body, np.uint8).reshape(1, 3, SIDE, SIDE)
        return self.model(torch.from_numpy(pixels.astype(np.float32)) / 255).argmax().item()

    async def handle(self, request_id, body):
        self.in_flight[request_id] = body  # planted
        try:
            label = self.classify(body)
        except ValueError:
            del self.in_flight[request_id]
            return {"error": "not an image"}
        if CURED or request_id > LAST_LEAKY_REQUEST:
            del self.in_flight[request_id]
        return {"label": label}


async def main():
    service = Service()
    for request_id in itertools.count():
        body = random.randbytes(3 * SIDE * SIDE)  # planted
        await asyncio.create_task(service.handle(request_id, body))
        if request_id == 5:
            print("ready", flush=True)
        await asyncio.sleep(0.02)


if __name__ == "__main__":
    asyncio.run(main())
