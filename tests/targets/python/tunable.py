"""A stand-in for CTranslate2's translate binary, and a command to tune.

`PLAN`, in the environment, is JSON. For each pair, as in "2x1", it gives what to do in each of its
runs, and the last goes for any more. Each run adds a line of JSON to the file `LOG`.
"""

import json
import os
import signal
import subprocess
import sys
import time


def option(name):
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else os.environ.get(name[2:], "1")


def leave_helpers():
    """One in its process group, and one in a session of its own."""
    command = ["sleep", "300"]
    return [subprocess.Popen(command, start_new_session=each).pid for each in (False, True)]


pair = f"{option('--inter_threads')}x{option('--intra_threads')}"
with open(os.environ["LOG"], "a+") as log:
    log.seek(0)
    earlier = sum(json.loads(line)["pair"] == pair for line in log)
    actions = json.loads(os.environ["PLAN"]).get(pair, [1])
    action = actions[min(earlier, len(actions) - 1)]
    pids = [os.getpid(), *(leave_helpers() if action in ("hang", "litter") else [])]
    run = {"pair": pair, "arguments": sys.argv[1:], "stdin": sys.stdin.read(), "pids": pids}
    print(json.dumps(run), file=log)

if action == "hang":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(300)
elif action == "crash":
    os.kill(os.getpid(), signal.SIGKILL)
elif action == "fail":
    sys.exit("\x1b]0;title\x07[bold]no such model")
elif action == "heavy":
    ballast = b"x" * (100 << 20)
speed = {"heavy": 1000, "litter": 7}.get(action, action)
print("[warning] The compute type is not supported", file=sys.stderr)
print(speed, file=sys.stderr)
print(f"speed: 0.1 it/s\rspeed: \x1b[1m{speed}\x1b[0m it/s\n12345")
