"""Arguments that several commands share."""

import argparse
import contextlib
import math
import re
import shlex
from pathlib import Path

MAX_CAPTURE_SECONDS = 30
MAX_STACK_RATE = 500
MIN_FILE_SIZE = 32_000
MIN_AGE_SECONDS = 10

_INPUT = "a recording, or the trace, profile or log of another tool"
_SECONDS_IN = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


def pid(text: str) -> int:
    if not (text.isascii() and text.strip().isdigit() and 0 < int(text) < 2**31):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a process id; find one with `pgrep -af python`"
        )
    return int(text)


def process(text: str) -> tuple[str | None, int]:
    host, colon, number = text.rpartition(":")
    if colon and not re.fullmatch(r"[\w\[][\w.@:%\[\]-]{0,254}", host):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form HOST:PID, as in gpu-7:4182")
    return host.replace("[", "").replace("]", "") or None, pid(number)


def command(text: str) -> list[str]:
    with contextlib.suppress(ValueError):
        if words := shlex.split(text):
            return words
    raise argparse.ArgumentTypeError(f"{text!r} is not a command")


def address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not re.fullmatch(r"[0-9]{1,5}", port) or int(port) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form [ADDRESS:]PORT, as in 9400")
    return host.strip("[]") or "127.0.0.1", int(port)


def seconds(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return value


def capture_seconds(text: str) -> float:
    if seconds(text) > MAX_CAPTURE_SECONDS:
        raise argparse.ArgumentTypeError(f"a capture lasts {MAX_CAPTURE_SECONDS} seconds at most")
    return seconds(text)


def count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def size(text: str) -> int:
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", text.strip().lower())
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, such as 100M or 2GiB")
    base = 1024 if found[3] else 1000
    value = int(float(found[1]) * base ** " kmgt".index(found[2] or " "))
    if value < MIN_FILE_SIZE:
        raise argparse.ArgumentTypeError(
            f"{text!r} is under the minimum of 32K; is a unit missing?"
        )
    return value


def age(text: str) -> float:
    """In seconds."""
    found = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([a-z]+)", text.strip().lower())
    units = (each for name, each in _SECONDS_IN.items() if found and name.startswith(found[2]))
    if not found or not (unit := next(units, None)):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a time with a unit, such as 90m, 12h or 7d"
        )
    if float(found[1]) * unit < MIN_AGE_SECONDS:
        raise argparse.ArgumentTypeError(f"{text!r} is under the minimum of {MIN_AGE_SECONDS}s")
    return float(found[1]) * unit


def percentage(text: str) -> float:
    if not re.fullmatch(r"\d{1,9}(\.\d+)?%?", text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage, such as 10")
    return float(text.strip().removesuffix("%"))


def budget(text: str) -> float:
    if not 0.1 <= percentage(text) <= 100:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage from 0.1 to 100")
    return percentage(text)


def heap_budget(text: str) -> float:
    if percentage(text) > 100:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage from 0 to 100")
    return percentage(text)


def stack_rate(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,4}", text.strip()) or int(text) > MAX_STACK_RATE:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a whole number from 0 to {MAX_STACK_RATE}"
        )
    return float(text)


def function(text: str) -> str:
    if not re.fullmatch(r"[\w.]+:\w+(\.\w+)*", text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not of the form module:qualname, as in __main__:Server.handle"
        )
    return text


def probe(text: str) -> str:
    if not re.fullmatch(r"[^:]{1,255}:[^:].{0,255}", text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not of the form LIBRARY:PATTERN, as in 'ggml:ggml_compute_*'"
        )
    return text


def input_path(text: str) -> Path:
    return Path("/dev/stdin" if text == "-" else text)


def output_path(text: str) -> Path:
    if text == "-":
        raise argparse.ArgumentTypeError("name a file; liveprof does not write this to stdout")
    if text.endswith("/") and not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {text!r}")
    return Path(text)


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("command", metavar="-- COMMAND", nargs=argparse.REMAINDER)


def command_in(options: argparse.Namespace) -> list[str]:
    """The words that `add_command` has taken, without the `--` before them."""
    words: list[str] = options.command
    return words[1:] if words[:1] == ["--"] else words


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=output_path,
        help="record to this file",
    )
    parser.add_argument(
        "--force",
        action="store_true",
        help="replace FILE if it exists, once the new recording has data",
    )


def add_collecting(parser: argparse.ArgumentParser) -> None:
    add_output(parser)
    parser.add_argument(
        "--max-size",
        metavar="SIZE",
        type=size,
        help="start a new, numbered part whenever the recording reaches this size, such as 100M",
    )
    parser.add_argument(
        "--max-age",
        metavar="TIME",
        type=age,
        help="record in numbered parts, and delete parts older than this, such as 12h or 7d",
    )
    parser.add_argument(
        "--keep", metavar="N", type=count, help="with --max-size, keep only the last N parts"
    )
    parser.add_argument(
        "--capture",
        metavar="SECONDS",
        type=capture_seconds,
        help="list every single call of the first seconds, for the timeline",
    )
    cost = parser.add_mutually_exclusive_group()
    cost.add_argument(
        "--exact",
        action="store_true",
        help="time every nested call too, and keep every request of a simulator, whatever it costs",
    )
    cost.add_argument(
        "--lossless",
        action="store_true",
        help="like --exact, but a simulator waits if liveprof falls behind",
    )
    cost.add_argument(
        "--budget",
        metavar="PERCENT",
        type=budget,
        help="the slowdown to aim for; details are sampled to stay under it (default: 1)",
    )
    parser.add_argument(
        "--stack-rate",
        metavar="HZ",
        type=stack_rate,
        help="the most stack samples a second; 0 turns them off (default: 50)",
    )
    parser.add_argument(
        "--heap-budget",
        metavar="PERCENT",
        type=heap_budget,
        help="the share of a core for the memory account; 0 turns it off (default: 0.5)",
    )
    parser.add_argument(
        "--kernels", action="store_true", help="time each kernel and copy on the GPU, with CUPTI"
    )
    parser.add_argument(
        "--cupti", metavar="PATH", help="the libcupti to load, if the process has none of its own"
    )
    parser.add_argument(
        "--full-command",
        action="store_true",
        help="show and store the whole command line, with any secrets in it",
    )
    parser.add_argument(
        "--nvtx",
        action="store_true",
        help="show the ranges of Python's nvtx package, which then checks and keeps their labels",
    )
    parser.add_argument(
        "--requests",
        action="store_true",
        help="time the requests of a FastAPI, Starlette or Flask service, by route",
    )
    parser.add_argument(
        "--function",
        metavar="MODULE:QUALNAME",
        type=function,
        action="append",
        default=[],
        help="time this Python function too; may be repeated",
    )
    parser.add_argument(
        "--probe",
        metavar="LIBRARY:PATTERN",
        type=probe,
        action="append",
        default=[],
        help="time the exported functions of a native library; may be repeated",
    )


def add_ascii(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ascii", action="store_true", help="print only ASCII characters")


def add_screen(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--theme", metavar="NAME", help="dark, light, colorblind, high-contrast, terminal or yours"
    )
    parser.add_argument(
        "--low-bandwidth", action="store_true", help="update every 3 seconds, in 16 colours"
    )
    add_ascii(parser)


def add_lock_clocks(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--lock-clocks",
        action="store_true",
        help="lock the clocks of the program's GPUs at their highest until liveprof ends",
    )


def add_input(parser: argparse.ArgumentParser) -> None:
    """A shell turns a glob for the parts of a recording into several names."""
    about = (
        f"{_INPUT}; any part of a rotated recording, or its folder, opens all of it; so does a "
        "folder or a list of traces, one for each rank"
    )
    parser.add_argument("files", metavar="FILE", type=input_path, nargs="+", help=about)
    parser.add_argument(
        "--alone", action="store_true", help="open only this part of a rotated recording"
    )
    add_inputs(parser)


def add_inputs(parser: argparse.ArgumentParser, *names: str) -> None:
    for name in names:
        parser.add_argument(name, metavar=name.upper(), type=input_path, help=_INPUT)
    parser.add_argument(
        "--allocations",
        metavar="TABLE",
        type=Path,
        help="for a trace of DRAM addresses: each tensor's id, name, address and size",
    )


def add_redact(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--redact",
        action="store_true",
        help="leave out command lines, folders, and the names of hosts and users",
    )


def add_clock(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--clock",
        choices=("ns", "cycles"),
        help="if a recording has a simulator and other processes, take only those on this clock",
    )


def add_log(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--log", metavar="FILE", type=output_path, help="add liveprof's own log to this file"
    )


def add_processes(parser: argparse.ArgumentParser, *, needs_pid: bool = True) -> None:
    parser.add_argument(
        "pids",
        metavar="[HOST:]PID",
        type=process,
        nargs="+" if needs_pid else "*",
        help="a running process, with its workers; on HOST, through ssh",
    )
    parser.add_argument(
        "--ssh",
        metavar="COMMAND",
        type=command,
        default=["ssh"],
        help="the command that reaches HOST, such as 'ssh -F config'",
    )
    parser.add_argument("--remote-liveprof", metavar="PATH", help="where liveprof is on HOST")


def add_attaching(parser: argparse.ArgumentParser, *, needs_pid: bool = True) -> None:
    add_processes(parser, needs_pid=needs_pid)
    parser.add_argument(
        "--ignore-seccomp",
        action="store_true",
        help="attach despite an unreadable seccomp filter, which might kill the process",
    )
