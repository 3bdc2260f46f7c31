"""Does the first finding name the planted cause? Give names of programs to run only those.

The programs in `tests/diagnosis/` were written by a model that had not seen the rules. A sick one
says what to `# expect`, marks its `# planted` lines, and applies the remedy when given `cured`.
If it leaks, it names the `# owner` that the finding must name too. One that `# needs` another
engine is left out unless a Python in LIVEPROF_TEST_ENGINES has it.
"""

import argparse
import ast
import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from liveprof.analysis.findings import findings_in
from liveprof.selftest import tiny_llama
from tests.benchmarks.harness import machine
from tests.support.target import pythons_with
from tests.support.waiting import until
from tests.support.watching import Watching

FOLDER = Path(__file__).parents[1] / "diagnosis"
DEADLINE_SECONDS = 20
PLACELESS = ("starvation", "noisy-neighbor")  # Their cause is no line.


def python_for(program):
    needed = re.search(r"# needs: (\w+)", program.read_text())
    return next(iter(pythons_with(needed[1])), None) if needed else sys.executable


@contextlib.contextmanager
def attached_late(program, *arguments):
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "output"), "w+b") as output:
        process = subprocess.Popen(
            [python_for(program), program, *arguments],
            env=os.environ | {"MODEL": str(tiny_llama.write(Path(folder, "model.gguf")))},
            cwd=folder,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            printed = Path(output.name).read_text
            until(lambda: "ready\n" in printed() or process.poll(), 120, printed)
            assert process.poll() is None, printed()
            began = time.monotonic()
            with Watching(process.pid, budget=1, follows_workers=True) as watching:
                yield watching, began
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def first_finding(program, *arguments, seconds=DEADLINE_SECONDS):
    """The first that a user would read, and after how many seconds."""
    with attached_late(program, *arguments) as (watching, began):
        while time.monotonic() - began < seconds:
            if findings := findings_in(watching.monitor.snapshot(), only_current=True):
                return findings[0], time.monotonic() - began
            time.sleep(1)
    return None, seconds


def is_right(program, finding):
    """A line counts if it is planted, or if it is in the same function as one that is."""
    source = program.read_text()
    planted = [n for n, line in enumerate(source.splitlines(), 1) if line.endswith("# planted")]
    if not finding or finding.kind != re.search(r"# expect: (\S+)", source)[1]:
        return False
    if owner := re.search(r"# owner: (\w+)", source):
        paths = re.findall("`(.*?)`", finding.evidence)
        if not any(re.search(rf"\b{owner[1]}\b", each) for each in paths[:1]):
            return False
    elif finding.kind == "host-leak":
        return "the growth is native" in finding.evidence
    if finding.kind in PLACELESS or not planted:
        return True
    named = re.findall(rf"{program.name}:(\d+)", finding.evidence)
    named += [finding.place.number] if finding.place and finding.place.file == str(program) else []
    functions = [each for each in ast.walk(ast.parse(source)) if isinstance(each, ast.FunctionDef)]
    lines = {*planted}
    for function in functions:
        first = min(each.lineno for each in (function, *function.decorator_list))
        own = range(first, function.end_lineno + 1)
        lines |= {*own} if function.name != "main" and lines & {*own} else set()
    return any(int(each) in lines for each in named)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--cured-seconds", type=float, default=DEADLINE_SECONDS, help="0 skips it")
    options = parser.parse_args()
    print(machine())
    scores = defaultdict(list)
    for program in sorted(FOLDER.glob("*/*.py")):
        if options.names and not any(each in str(program) for each in options.names):
            continue
        if not python_for(program):
            continue
        finding, seconds = first_finding(program)
        is_sick = program.parent.name == "sick"
        passed = is_right(program, finding) if is_sick else not finding
        scores[program.parent.name].append(passed)
        said = f"after {seconds:.0f} s, {finding.kind}: {finding.evidence}" if finding else ""
        print(f"{'ok  ' if passed else 'MISS'} {program.stem} {said}", flush=True)
        if is_sick and options.cured_seconds:
            left, _ = first_finding(
                program, "cured", seconds=max(options.cured_seconds, seconds + 1)
            )
            scores["cured"].append(not left)
            if left:
                print(f"MISS {program.stem}, cured: {left.kind}: {left.evidence}", flush=True)
    print(", ".join(f"{name}: {sum(own)} of {len(own)}" for name, own in scores.items()))


if __name__ == "__main__":
    main()
