"""`--requests` beside a load generator's count and a service's own clock, and what it costs."""

import json
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.benchmarks.harness import machine
from tests.support.commands import Recording, by_name
from tests.support.services import Server

SERVERS = {
    "uvicorn": "uvicorn on_fastapi:app --uds {} --no-access-log",
    "gunicorn": "gunicorn on_flask:app --bind unix:{} -w 3 --max-requests 50",
    "gunicorn --preload": "gunicorn on_flask:app --bind unix:{} -w 3 --max-requests 50 --preload",
    "gunicorn, ASGI": "gunicorn on_fastapi:app --bind unix:{} -w 2 --max-requests 200 -k asgi",
}
REQUESTS, ROUNDS = 1000, 5


def send(server, path, count):
    """Returns how many were answered. A worker that is being replaced may drop one."""

    def is_answered(_):
        try:
            return bool(server.get(path))
        except OSError:
            return False

    with ThreadPoolExecutor(8) as pool:
        return sum(pool.map(is_answered, range(count)))


def cpu_time_of_a_request(server):
    process = psutil.Process(server.pid)
    before = sum(process.cpu_times()[:2])
    count = send(server, "/clock", 3 * REQUESTS)
    return (sum(process.cpu_times()[:2]) - before) / count


def compare_with_own_clock(server, report):
    own = json.loads(server.get("/clock")[1])["items"]
    ours = by_name(report["routes"])["GET /items/{item}"]["total"]
    print(f"  their time is {ours / own:.3f} of that by its own clock")
    pairs = []
    for _ in range(ROUNDS):
        with Recording(server.pid, "--requests", "--budget", 1):
            timed = cpu_time_of_a_request(server)
        pairs.append((timed, cpu_time_of_a_request(server)))
    added = [100 * (timed / plain - 1) for timed, plain in pairs]
    print(
        f"  an empty request takes {1e6 * pairs[0][1]:.0f} µs of CPU time, and "
        f"{statistics.mean(added):.1f} ± {statistics.stdev(added) / ROUNDS**0.5:.1f}% more if timed"
    )


def main():
    print(machine())
    for name, command in SERVERS.items():
        with tempfile.TemporaryDirectory() as folder, Server(command, Path(folder)) as server:
            server.await_first_answer()
            with Recording(server.pid, "--requests", "--budget", 1) as recording:
                answered = send(server, "/items/1", REQUESTS)
            service = recording.report["service"]
            workers = sum(each["processes"] for each in service["workers"])
            print(f"{name}: {service['requests']} of {answered} requests, in {workers} workers")
            if name == "uvicorn":
                compare_with_own_clock(server, recording.report)


if __name__ == "__main__":
    main()
