"""A line-based scoring service that waits for clients on a free loopback port."""

import asyncio
import json
import math
import random

WEIGHTS = [random.gauss(0, 1) for _ in range(16)]


async def handle(reader, writer):
    try:
        async for line in reader:
            logit = sum(w * x for w, x in zip(WEIGHTS, json.loads(line), strict=False))
            writer.write(json.dumps({"score": math.tanh(logit)}).encode() + b"\n")
            await writer.drain()
    finally:
        writer.close()


async def main():
    async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
        print("ready", flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
