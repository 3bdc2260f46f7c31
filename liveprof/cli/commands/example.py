"""Start a small program with 2 planted problems, and attach to it.

The program needs only NumPy, and ends when you quit. Its slow line shows after about 5 seconds, and
its leak after about 20.

examples:
  liveprof example
  liveprof example --duration 25      print the answer instead
"""

import argparse

from liveprof.cli import watching
from liveprof.cli.commands import attach


def add_arguments(parser: argparse.ArgumentParser) -> None:
    attach.add_viewing(parser)
    parser.set_defaults(ignore_seccomp=False)


def run(options: argparse.Namespace) -> int:
    watching.require_linux()
    from liveprof import example

    with example.running() as pid:
        options.pids = [(None, pid)]
        return attach.run(options)
