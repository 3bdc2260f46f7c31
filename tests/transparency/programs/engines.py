"""Runs one of the engines' targets for a while, across forks: `OUTCOME ROUNDS TARGET CALL...`."""

import io
import json
import os
import runpy
import sys
import time

SECONDS_A_ROUND = 3

path, rounds, target, call, *arguments = sys.argv[1:]
sys.path.insert(0, os.path.dirname(target))
sys.argv, sys.stdin = [target, *arguments], io.StringIO()  # With no input, it only sets itself up.
functions = runpy.run_path(target)


def work():
    name, *values = json.loads(call)
    return json.dumps(functions[name](*values))


results, statuses = {work()}, set()  # The first call may compile for longer than a round.
deadline = time.monotonic() + SECONDS_A_ROUND * int(rounds)
while time.monotonic() < deadline:
    results.add(work())
    statuses.add(os.waitpid(os.fork() or os._exit(7), 0)[1] >> 8)
with open(path, "w") as file:
    json.dump({"results": sorted(results), "distinct": len(results), "forks": [*statuses]}, file)
