"""A FastAPI service. `/clock` says what its own clock has measured of each other route."""

import asyncio
import collections
import time

import on_flask
from fastapi import APIRouter, BackgroundTasks, FastAPI
from fastapi.responses import StreamingResponse
from starlette.middleware.wsgi import WSGIMiddleware

api, versioned, mounted, plain = FastAPI(), APIRouter(), FastAPI(), FastAPI()
totals = collections.Counter()


@api.get("/items/{item}")
async def read_item(item: int):
    await asyncio.sleep(0.03)
    return item


@versioned.get("/fail")
async def fail():
    raise KeyError


@api.get("/stream")
async def stream():
    async def tokens():
        for _ in range(4):
            await asyncio.sleep(0.02)
            yield "token"

    return StreamingResponse(tokens())


@api.get("/block")
async def block():
    time.sleep(0.25)  # blocks the loop


@api.get("/pool")
def in_the_pool():
    deadline = time.monotonic() + 0.3
    while time.monotonic() < deadline:
        sum(range(100_000))  # works in the pool


@mounted.get("/inner")
async def inner():
    return 1


@plain.get("/later")
async def later(tasks: BackgroundTasks):
    tasks.add_task(asyncio.sleep, 600)


@api.get("/clock")
async def clock():
    return totals


@api.middleware("http")
async def in_a_task_of_its_own(request, call_next):
    return await call_next(request)


api.include_router(versioned, prefix="/v1")
api.mount("/mounted", mounted)
api.mount("/flask", WSGIMiddleware(on_flask.app))


async def app(scope, receive, send):
    began = time.perf_counter_ns()
    try:
        await (plain if scope.get("path") == "/later" else api)(scope, receive, send)
    finally:
        totals[scope.get("path", "/").split("/")[1]] += time.perf_counter_ns() - began
