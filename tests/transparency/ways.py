"""Runs a program alone, under `liveprof run`, and under attaches that come and go.

The program writes what it saw, as one JSON object, to the file that its first argument names.
"""

import itertools
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from liveprof.errors import LiveprofError
from liveprof.formats.reports import json_report
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.monitor import Monitor
from liveprof.monitor.options import Options
from tests.support.commands import LIVEPROF
from tests.support.files import report_of
from tests.support.waiting import until
from tests.transparency import IS_FULL

PROGRAMS = Path(__file__).with_name("programs")
FUNCTION = "__main__:work"  # Each program has one, so that a Python with no engine is entered too.
MORE_RUNS_ALONE = 3
MOST_RUNS_UNDER_ATTACHES = 4
HEAP_BUDGET = 100 if IS_FULL else 10  # So that the heap is walked throughout.


def has_seen_work(report):
    return bool(report["ops"] or report["spans"])


def alone(command, folder, **options):
    return subprocess.run(command, **options).returncode


def under_run(command, folder, **options):
    recording = folder / "run.mcap"
    prefix = [*LIVEPROF, "run", "-o", recording, "--function", FUNCTION]
    prefix += ["--heap-budget", str(HEAP_BUDGET), "--"]
    status = subprocess.run([*prefix, *command], **options).returncode
    assert has_seen_work(report_of(recording))
    return status


def under_attaches(command, folder, **options):
    """On a busy machine, every attach may miss a short program's work. Then it is run again."""
    chance = random.Random(0)
    for _ in range(MOST_RUNS_UNDER_ATTACHES):
        status, sightings = run_with_attaches(command, chance, **options)
        if sightings or status:
            return status
    raise AssertionError("no attach saw it work, so nothing was tested")


def run_with_attaches(command, chance, **options):
    """Returns its exit status, and how many attaches saw it work."""
    settings = [
        {},
        {"functions": (FUNCTION,)},
        {"exact": True},
        {"functions": (FUNCTION,), "exact": True},
    ]
    sightings = 0
    with subprocess.Popen(command, **options) as process:
        for setting in itertools.cycle(settings):
            if process.poll() is not None:
                break
            try:
                handle = ProcessHandle.find(process.pid)
            except LiveprofError:
                continue
            with Monitor(
                [handle], Options(follows_workers=True, heap_budget=HEAP_BUDGET, **setting)
            ) as monitor:
                until(lambda: monitor.is_ready, timeout=120)
                time.sleep(chance.uniform(0, 1.5))
            assert not monitor.errors
            sightings += has_seen_work(json_report.build(monitor.snapshot(), []))
            time.sleep(chance.uniform(0, 0.2))
    return process.returncode, sightings


def outcome(way, python, program, *arguments):
    """A set of facts: each entry of its file, its exit status, and each line that it printed."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        seen, printed = folder / "seen.json", folder / "printed"
        # Its own two streams go to a file, apart from what `run` itself says.
        redirection = ["sh", "-c", 'exec "$@" >"$0" 2>&1', printed]
        command = [*redirection, python, PROGRAMS / f"{program}.py", seen, *arguments]
        env = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
        # With its telemetry thread, ONNX Runtime hangs at the exit of a forked child, even alone.
        env["ORT_DISABLE_TELEMETRY"] = "1"
        status = way(command, folder, cwd=folder, env=env, stdin=subprocess.DEVNULL)
        text = printed.read_text(errors="replace")
        assert seen.exists(), f"it ended with {status}:\n{text[-3000:]}"
        facts = {f"{key}: {value}" for key, value in json.loads(seen.read_text()).items()}
    lines = re.sub(r"/tmp\S*|0x\w+|\d+", "#", text).splitlines()
    return {f"status: {status}", *facts, *(f"printed: {line}" for line in lines)}


def assert_transparent(program, *arguments, python=sys.executable):
    """Returns the facts of a run alone. A difference counts unless runs alone show it too."""
    references = [outcome(alone, python, program, *arguments)]
    for way in (under_run, under_attaches):
        facts = outcome(way, python, program, *arguments)
        while True:
            new, lost = facts - set.union(*references), set.intersection(*references) - facts
            if not (new or lost) or len(references) > MORE_RUNS_ALONE:
                break
            references.append(outcome(alone, python, program, *arguments))
        assert not new | lost, f"{way.__name__} has {sorted(new)} and lacks {sorted(lost)}"
    return references[0]
