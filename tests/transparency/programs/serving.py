"""Runs gunicorn on a unix socket, and asks it questions through a reload: `OUTCOME ROUNDS`."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import service

SECONDS_A_ROUND = 6
MAX_REQUESTS = 40


def work(value):
    """Returns the worker's pid and its answer."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect("socket")
        connection.sendall(b"GET /%d HTTP/1.0\r\n\r\n" % value)
        reply = b"".join(iter(lambda: connection.recv(4096), b""))
    return json.loads(reply.partition(b"\r\n\r\n")[2]) if b" 200 " in reply else (0, reply.decode())


def ask_for_a_while(seconds, wrong):
    """Returns the workers that answered."""
    workers, deadline, count = [], time.monotonic() + seconds, 0
    while time.monotonic() < deadline or count <= 3 * MAX_REQUESTS:
        count += 1
        pid, answer = work(count % 5)
        workers.append(pid)
        wrong += [answer] * (answer != service.predict(count % 5))
        time.sleep(0.03)
    return workers


def main(path, rounds):
    # We bind it, so that the first request waits for the server, and none is refused.
    listener = socket.socket(socket.AF_UNIX)
    listener.bind("socket")
    listener.listen()
    flags = ["--preload", f"--max-requests={MAX_REQUESTS}", "--workers=2", "--log-level=warning"]
    flags += [f"--bind=fd://{listener.fileno()}", f"--pythonpath={os.path.dirname(__file__)}"]
    command = [sys.executable, "-m", "gunicorn", *flags, "--no-control-socket", "service"]
    wrong = []
    with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
        try:
            before = ask_for_a_while(SECONDS_A_ROUND * int(rounds), wrong)
            server.send_signal(signal.SIGHUP)
            after = ask_for_a_while(SECONDS_A_ROUND * int(rounds), wrong)
        finally:
            server.terminate()
    seen = {"recycled": len(set(before)) > 2, "reloaded": after[-1] not in before}
    with open(path, "w") as file:
        json.dump(seen | {"wrong answers": wrong, "server's status": server.returncode}, file)


main(*sys.argv[1:])
