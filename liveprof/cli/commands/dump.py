"""Print once where each thread is: its Python stack, its state, and who holds the GIL.

It pauses nothing and injects nothing, so it works on a process that hangs. Workers are included,
and equal stacks are grouped. The exit status is 1 if a process could not be read.

examples:
  liveprof dump 4182
  liveprof dump gpu-1:4182 gpu-2:3907 --format json
"""

import argparse
import sys
from typing import TYPE_CHECKING

from liveprof.cli import arguments, watching
from liveprof.cli.messages import say
from liveprof.errors import LiveprofError

if TYPE_CHECKING:
    from liveprof.protocol.batch import Batch

_Dump = tuple[list["Batch"], list[str]]  # Of one host, with its problems.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_processes(parser)
    arguments.add_ascii(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")


def run(options: argparse.Namespace) -> int:
    watching.require_linux()
    from dataclasses import replace

    from liveprof.analysis.analysis import Analysis
    from liveprof.formats.reports import dump_report

    analysis, problems = Analysis(), []
    for batches, own_problems in _dumps(options):
        first_source = max(analysis.sources, default=-1) + 1
        problems += own_problems
        for batch in batches:
            analysis.add(replace(batch, source=first_source + batch.source))
    snapshot = analysis.snapshot()
    if not snapshot.processes:
        raise LiveprofError(" ".join(problems) or "It has exited.")
    render = dump_report.as_json if options.format == "json" else dump_report.as_plain_text
    sys.stdout.write(render(snapshot, problems))
    for problem in problems:
        say(problem)
    is_refused = any(n.topic == "entry" for each in snapshot.processes for n in each.notices)
    return int(bool(problems) or is_refused)


def _dumps(options: argparse.Namespace) -> list[_Dump]:
    from concurrent.futures import ThreadPoolExecutor

    from liveprof.monitor import dump
    from liveprof.monitor.hosts.ssh.connection import SshConnection
    from liveprof.monitor.hosts.ssh.remote_dump import dump_of

    connections, unreached = [], []
    for host in dict.fromkeys(host for host, _ in options.pids if host):
        pids = [pid for place, pid in options.pids if place == host]
        connection = SshConnection(host, pids, options.ssh, options.remote_liveprof)
        try:
            connection.open(may_prompt=watching.has_terminal())
            connections.append(connection)
        except LiveprofError as error:
            unreached.append(str(error))
    # All hosts are looked at in the same moment, so that their stacks can be compared.
    with ThreadPoolExecutor(len(connections) or 1) as pool:
        remote = pool.map(dump_of, connections)
        processes, problems = dump.find_all(pid for host, pid in options.pids if not host)
        return [(list(dump.batches_of(processes)), problems + unreached), *remote]
