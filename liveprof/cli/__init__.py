"""The command line: one file a command. Each imports what it needs only when it runs."""

import argparse
import contextlib
import io
import os
import signal
import sys
import traceback
from collections.abc import Callable, Sequence

from liveprof import faults
from liveprof.cli import arguments, ascii_only, garbage
from liveprof.cli.commands import (
    agent,
    attach,
    completion,
    demo,
    diff,
    doctor,
    dump,
    example,
    export,
    header,
    record,
    replay,
    report,
    run,
    selftest,
    simulate,
    tune,
)
from liveprof.cli.ending import BUG_STATUS, exit_as
from liveprof.cli.messages import say
from liveprof.errors import LiveprofError
from liveprof.log import LOG
from liveprof.version import __version__

COMMANDS = (
    *(attach, dump, run, record, replay, report, diff, export, tune),
    *(example, demo, simulate, header, doctor, selftest, completion),
)
EXAMPLES = """examples:
  liveprof attach 4182                watch a running process
  liveprof dump 4182                  see where its threads are, once
  liveprof run -- python train.py     start one, and watch it from its first op
  liveprof example                    try it on a small program with planted problems
  liveprof demo                       watch a simulated NPU
  liveprof COMMAND --help
"""


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="liveprof",
        description="See what is wrong with a running ML process, and on which line.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"liveprof {__version__}")
    parser.set_defaults(parser=parser, ascii=False, format="text")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        summary, _, examples = (command.__doc__ or "").partition("\n\n")
        subparser = commands.add_parser(
            command.__name__.rpartition(".")[2],
            help=summary,
            description=summary,
            epilog=examples,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            # With abbreviations, a new option could break a script that shortens an old one.
            allow_abbrev=False,
        )
        command.add_arguments(subparser)
        arguments.add_log(subparser)
        subparser.set_defaults(run=command.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    garbage.collect_seldom()
    words = list(sys.argv[1:] if argv is None else argv)
    if words == ["agent"]:
        return agent.run()
    options = make_parser().parse_args(argv)
    if options.ascii or ascii_only.is_wanted_by_locale():
        ascii_only.apply_to(sys.stderr)
        is_for_reading = options.format in (None, "text")  # JSON and CSV keep every name.
        ascii_only.apply_to(sys.stdout if is_for_reading else None)
    with contextlib.ExitStack() as stack:
        bugs = stack.enter_context(contextlib.closing(faults.Collector()))
        status = _status_of(lambda: _run(options, words, stack))
        for fault in bugs.faults:
            say(fault)
        if bugs.faults and not status:
            status = BUG_STATUS
        LOG.info("ending with status %d", status)
    return exit_as(status)


def _run(options: argparse.Namespace, words: Sequence[str], stack: contextlib.ExitStack) -> int:
    if options.log:
        from liveprof.cli import log_file

        if (output := vars(options).get("output")) and output.resolve() == options.log.resolve():
            raise LiveprofError("--log and -o name the same file.", status=2)
        stack.enter_context(log_file.logging_to(options.log, words[0], words[1:]))
    status: int = options.run(options)
    sys.stdout.flush()
    return status


def _status_of(command: Callable[[], int]) -> int:
    try:
        return command()
    except LiveprofError as error:
        LOG.info("refused in:\n%s", "".join(traceback.format_tb(error.__traceback__)).rstrip())
        say(f"liveprof: {error}")
        return error.status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()
        return 0
    except OSError as error:
        LOG.error("cannot go on", exc_info=error)
        _discard_output()
        say(f"liveprof: {error.filename or 'Cannot go on'}: {error.strerror or error}.")
        return 1
    except Exception as error:
        faults.report(faults.describe(error))
        return BUG_STATUS


def _discard_output() -> None:
    """Without this, Python would flush stdout again as it exits, and print a traceback."""
    with contextlib.suppress(OSError, ValueError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
