"""Arguments that several commands share."""

import argparse
import math
import re
from pathlib import Path


def pid(text: str) -> int:
    if not (text.isascii() and text.strip().isdigit() and 0 < int(text) < 2**31):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a process id; find one with `pgrep -af python`"
        )
    return int(text)


def seconds(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return value


def function(text: str) -> str:
    if not re.fullmatch(r"[\w.]+:\w+(\.\w+)*", text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not of the form module:qualname, as in __main__:Server.handle"
        )
    return text


def add_collecting(parser: argparse.ArgumentParser, *, needs_output: bool = False) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Path,
        required=needs_output,
        help="record to this file",
    )
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")
    parser.add_argument("--exact", action="store_true", help="count every call, whatever it costs")
    parser.add_argument(
        "--function",
        metavar="MODULE:QUALNAME",
        type=function,
        action="append",
        default=[],
        help="time this Python function too; may be repeated",
    )


def add_attaching(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pids", metavar="PID", type=pid, nargs="+", help="a running process, or its wrapper"
    )
    parser.add_argument(
        "--ignore-seccomp",
        action="store_true",
        help="enter despite a seccomp filter that cannot be read, and might kill the process",
    )
