"""Check liveprof against independent measurements, in your own environment.

It starts small programs of its own, and uses the first visible GPU if there is one. It needs no
network, changes no setting, and takes under 3 minutes. The exit status is 1 if a check fails.

examples:
  liveprof selftest
  liveprof selftest --python ~/envs/train/bin/python
"""

import argparse
import shutil
import sys
import time
from collections import Counter

from liveprof.cli import watching
from liveprof.errors import LiveprofError
from liveprof.text.formatting import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--python",
        metavar="PATH",
        help="the Python that has your PyTorch (default: the one on PATH)",
    )


def run(options: argparse.Namespace) -> int:
    watching.require_linux()
    from liveprof.selftest import runner

    python = shutil.which(options.python or "python3") or (not options.python and sys.executable)
    if not python:
        raise LiveprofError(f"--python {options.python}: there is no such program.", status=2)
    verdicts, start = Counter[str](), time.monotonic()
    with runner.bench_for(python) as bench:
        for label, fact in runner.environment(bench):
            print(f"{label:<12}{printable(fact)}")
        print(flush=True)
        for check in runner.CHECKS:
            verdict, title, details = runner.outcome_of(check, bench)
            verdicts[verdict] += 1
            print(
                f"{verdict:<9}{title}",
                *(f"{'':<11}{printable(e)}" for e in details),
                sep="\n",
                flush=True,
            )
    print(
        f"\n{verdicts[runner.PASS]} passed, {verdicts[runner.FAIL]} failed and "
        f"{verdicts[runner.SKIPPED]} skipped, in {time.monotonic() - start:.0f} s."
    )
    if verdicts[runner.FAIL]:
        print("To report this as a bug, paste all of the above.")
    return 1 if verdicts[runner.FAIL] else 0
