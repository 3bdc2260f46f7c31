"""`--requests` and `loop-blocked`, on real servers."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.commands import LIVEPROF, Recording, by_name
from tests.support.files import output_of, report_of, rows_of
from tests.support.services import Server
from tests.support.target import line_of
from tests.support.terminal import Terminal
from tests.support.waiting import until
from tests.support.watching import Watching

UVICORN = "uvicorn on_fastapi:app --uds {}"
GUNICORN = "gunicorn on_flask:app --bind unix:{} --workers 2 --max-requests 6"
PATHS = [*(f"/items/{number}" for number in range(12)), *["/stream", "/v1/fail", "/secret"] * 4]


@pytest.fixture
def serve(cleanup, tmp_path_factory):
    def serve(command, prefix=()):
        server = cleanup.enter_context(Server(command, tmp_path_factory.mktemp("s"), prefix))
        server.await_first_answer()
        return server

    return serve


def load(server, paths):
    with ThreadPoolExecutor(4) as pool:
        return [status for status, _ in pool.map(server.get, paths)]


def counts(report):
    return {row["name"]: (row["requests"], row["exceptions"]) for row in report["routes"]}


def requests_in(report):
    return (report["service"] or {}).get("requests")


def test_uvicorns_requests_are_timed_by_route_as_by_its_own_clock(serve):
    server = serve(UVICORN)
    with Recording(server.pid, "--requests") as recording:
        statuses = load(server, [*PATHS, "/mounted/inner", "/later", "/flask/items/1"])
        server.get("/items/1", method="PURGE")
        own_clock = json.loads(server.get("/clock")[1])
        recording.until(lambda report: requests_in(report) == len(PATHS) + 5)
    assert statuses == [200] * 12 + [200, 500, 404] * 4 + [200] * 3
    assert counts(recording.report) == {
        "(all)": (29, 4),
        "GET /items/<int:item>": (1, 0),
        "GET /later": (1, 0),
        "GET /items/{item}": (12, 0),
        "GET /stream": (4, 0),
        "GET /v1/fail": (4, 4),
        "GET (no route)": (4, 0),
        "GET /inner": (1, 0),
        "OTHER /items/{item}": (1, 0),
        "GET /clock": (1, 0),
    }
    routes = by_name(recording.report["routes"])
    assert routes["GET /stream"]["total"] == pytest.approx(own_clock["stream"], rel=0.1)
    assert routes["GET /stream"]["awaiting"] >= 4 * 60_000_000
    assert "secret" not in json.dumps(recording.report)
    assert "liveprof" not in server.log.read_text().replace("liveprof/tests", "")


def test_gunicorns_workers_that_come_and_go_are_one_service(serve):
    server = serve(GUNICORN)
    with Recording(server.pid, "--requests") as recording:
        load(server, PATHS)
        report = recording.until(lambda report: requests_in(report) == len(PATHS))
        recording.stop()
        text = recording.text
        table = output_of("report", recording.path, "--format", "csv", "--table", "routes")
    assert counts(report) == {
        "(all)": (24, 4),
        "GET /items/<int:item>": (12, 0),
        "GET /stream": (4, 0),
        "GET /v1/fail": (4, 4),
        "GET (no route)": (4, 0),
    }
    assert by_name(report["routes"])["GET /stream"]["total"] >= 4 * 80_000_000
    *living, ended = recording.report["service"]["workers"]
    assert (ended["ended"], ended["processes"] >= 2, len(living) <= 2) == (True, True, True)
    assert sum(row["requests"] or 0 for row in (*living, ended)) == 24
    assert text.startswith("Service: 24 requests")
    assert text.count("The workers that have ended, together") == 1
    assert [rows_of(table)[0][key] for key in ("name", "requests")] == ["(all)", "24"]


def test_run_counts_a_services_very_first_request(serve, tmp_path):
    path = tmp_path / "run.mcap"
    server = serve(GUNICORN, prefix=(*LIVEPROF, "run", "--requests", "-o", path, "--"))
    load(server, PATHS)
    server.process.send_signal(signal.SIGTERM)
    server.process.wait(60)
    assert requests_in(report_of(path)) == len(PATHS) + 1


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_the_line_that_blocks_the_loop_is_named_and_one_in_the_pool_is_not(serve, loop):
    server = serve(f"{UVICORN} --loop {loop}")

    def after_more_requests(report):
        load(server, ["/block"])
        load(server, ["/pool"])
        slowest = {each["name"]: each["line"] for each in report["slowest_calls"]}
        is_blocked = any(each["kind"] == "loop-blocked" for each in report["findings"])
        return is_blocked and slowest.get("GET /pool") and slowest.get("GET /block")

    with Watching(server.pid, requests=True) as watching:
        report = watching.until(after_more_requests)
    (finding,) = (each for each in report["findings"] if each["kind"] == "loop-blocked")
    blocking = line_of("on_fastapi", "blocks the loop")
    assert (finding["function"], finding["line"]) == ("block", blocking)
    places = {(each["name"], each["line"]) for each in report["slowest_calls"]}
    assert places >= {
        ("GET /block", blocking),
        ("GET /pool", line_of("on_fastapi", "works in the pool")),
    }
    assert all(-(10**9) < each["time"] < report["duration"] for each in report["slowest_calls"])


def test_a_plain_attach_offers_to_time_the_requests(serve):
    server = serve(UVICORN)
    with Terminal(*LIVEPROF, "attach", server.pid) as terminal:
        terminal.shows("This is a FastAPI service", "press W")
        terminal.press("W")
        until(lambda: server.get("/items/1") and "Requests ·" in terminal.text)
        assert "This is a FastAPI service" not in terminal.shows(" Spans")


def test_a_service_goes_on_through_new_workers_after_its_viewer_is_killed(serve):
    server = serve(GUNICORN)
    with Recording(server.pid, "--requests") as recording:
        before = load(server, PATHS)
        recording.process.kill()
        recording.process.wait()
    assert load(server, PATHS) == before
    assert "[ERROR]" not in server.log.read_text()
