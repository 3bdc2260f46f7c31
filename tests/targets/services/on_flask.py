"""A Flask service with the routes of `on_fastapi.py`."""

import time

from flask import Flask

app = Flask(__name__)


@app.get("/items/<int:item>")
def read_item(item):
    time.sleep(0.03)
    return str(item)


@app.get("/v1/fail")
def fail():
    raise KeyError


@app.get("/stream")
def stream():
    def tokens():
        for _ in range(4):
            time.sleep(0.02)
            yield "token"

    return tokens()
