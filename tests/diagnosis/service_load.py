"""Send steady load to the service that started this process, and end when that service does.

Usage: python service_load.py PARENT_PID ADDRESS ROUTE...

ADDRESS is a port on 127.0.0.1 or the path of a unix socket. A ROUTE is PATH:RATE or
PATH:RATE:BURST, which posts BURST requests together about RATE times a second. "ready" goes to
the standard output shared with the service once every route has answered. With
SERVICE_LOAD_REPORT set, each route's latencies go to standard error every five seconds.
"""

import collections
import contextlib
import http.client
import json
import os
import random
import socket
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

MAX_IN_FLIGHT = 64
WARM_UP_SECONDS = 2


def connect(address):
    if address.isdigit():
        return http.client.HTTPConnection("127.0.0.1", int(address))
    connection = http.client.HTTPConnection("localhost")
    # A closed connection would otherwise reopen itself over TCP, to an address nobody gave us.
    connection.auto_open = False
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(address)
    return connection


class Load:
    def __init__(self, address, paths):
        self.address = address
        self.idle = []
        self.pool = ThreadPoolExecutor(MAX_IN_FLIGHT)
        self.slots = threading.Semaphore(MAX_IN_FLIGHT)
        self.latencies = {path: collections.deque(maxlen=2000) for path in paths}
        self.failures = collections.Counter()

    def post(self, path):
        try:
            connection = self.idle.pop()
        except IndexError:
            connection = connect(self.address)
        body = {
            "id": uuid.uuid4().hex,
            "user": random.randrange(10_000),
            "features": [round(random.gauss(0, 1), 3) for _ in range(32)],
        }
        connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        response.read()
        if not response.will_close:
            self.idle.append(connection)
        return response.status

    def send(self, path):
        started, status = time.monotonic(), None
        # The server may not be listening yet, or may have closed an idle connection.
        with contextlib.suppress(OSError, http.client.HTTPException):
            status = self.post(path)
        if status == 200:
            self.latencies[path].append(time.monotonic() - started)
        else:
            self.failures[path] += 1
        self.slots.release()

    def drive(self, path, rate, burst="1"):
        # Arrivals do not wait for answers, so a stall delays many requests, as with real users.
        while True:
            for _ in range(int(burst)):
                if self.slots.acquire(blocking=False):
                    self.pool.submit(self.send, path)
            time.sleep(random.uniform(0.5, 1.5) / float(rate))

    def report(self):
        for path, latencies in self.latencies.items():
            if ms := sorted(1000 * seconds for seconds in latencies.copy()):
                print(
                    f"{path}: {len(ms)} served, {self.failures[path]} failed, "
                    f"p50 {ms[len(ms) // 2]:.0f} ms, p99 {ms[len(ms) * 99 // 100]:.0f} ms",
                    file=sys.stderr,
                )


def main():
    parent, address, *specs = sys.argv[1:]
    routes = [spec.split(":") for spec in specs]
    load = Load(address, [route[0] for route in routes])
    for route in routes:
        threading.Thread(target=load.drive, args=route, daemon=True).start()
    started = reported = time.monotonic()
    ready = False
    while os.getppid() == int(parent):
        time.sleep(0.1)
        now = time.monotonic()
        if not ready and now - started > WARM_UP_SECONDS and all(load.latencies.values()):
            ready = True
            print("ready", flush=True)
        if os.environ.get("SERVICE_LOAD_REPORT") and now - reported > 5:
            reported = now
            load.report()


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
    # A normal exit would wait for the requests that are still in flight.
    os._exit(0)
