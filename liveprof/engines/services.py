"""Web services: how to recognise one, and which of its framework's functions see each request."""

from typing import NamedTuple

from liveprof.cpython.heap import Heap
from liveprof.cpython.interpreter import Interpreter
from liveprof.protocol.plan import TimedFunction

REQUESTS = "requests"  # Among the names of what a process has hooks for.
FUNCTIONS = (
    TimedFunction("starlette.applications:Starlette.__call__", "asgi", ("scope",)),
    TimedFunction("starlette.background:BackgroundTask.__call__", "background"),
    TimedFunction("flask.app:Flask.wsgi_app", "wsgi", ("ctx", "response", "error")),
    TimedFunction("werkzeug.wrappers.response:Response.close", "stream end", ("self",)),
    # Gunicorn's workers import the application after their fork, and then serve at once.
    TimedFunction("gunicorn.workers.base:Worker.load_wsgi", "loader"),
    TimedFunction("gunicorn.workers.gasgi:ASGIWorker.load_wsgi", "loader"),
)
SERVERS = ("gunicorn", "uvicorn", "hypercorn", "granian", "daphne", "waitress", "uwsgi")

_FRAMEWORKS = {
    "fastapi.applications": "FastAPI",
    "starlette.applications": "Starlette",
    "flask.app": "Flask",
}


class WebStack(NamedTuple):
    framework: str | None = None  # Only if it is being served.
    modules: frozenset[str] = frozenset()  # Those of `FUNCTIONS` that have been imported.


def web_stack_of(python: Interpreter, heap: Heap) -> WebStack:
    """Raises UnreadableError."""
    loaded = python.modules(heap)
    wanted = {each.module for each in FUNCTIONS} & loaded.keys()
    # Libraries import frameworks that they never serve. Flask's own server makes this logger.
    logger = heap.follow(loaded.get("werkzeug._internal", 0), "_logger")
    is_served = logger not in (0, python.none) or not loaded.keys().isdisjoint(SERVERS)
    frameworks = (title for name, title in _FRAMEWORKS.items() if is_served and name in loaded)
    return WebStack(
        next(frameworks, None), frozenset(name for name in wanted if python.imported(heap, name))
    )
