"""The command that the user gave, for advice that repeats it."""

import argparse
import shlex
import sys
from pathlib import Path


def is_run() -> bool:
    return sys.argv[1:2] == ["run"]


def under_sudo(pid: int) -> str:
    """Uses absolute paths, since sudo drops the PATH that leads to a virtual environment."""
    program = Path(sys.argv[0]).absolute()
    command = [str(program)] if program.name == "liveprof" else [sys.executable, "-m", "liveprof"]
    return shlex.join(["sudo", *command, *_arguments_for(pid)])


def _arguments_for(pid: int) -> list[str]:
    words = sys.argv[1:]
    if is_run():  # The program itself is not to run as root.
        return ["attach", str(pid), *_watching_options(words[1:])]
    # The notice is stored in recordings, and a command for ssh may hold a password.
    names_ssh = any(word.startswith("--ssh") for word in words)
    is_repeatable = words[:1] in (["attach"], ["record"], ["dump"]) and not names_ssh
    return words if is_repeatable else ["attach", str(pid)]


def _watching_options(words: list[str]) -> list[str]:
    """Those of `run` that say what to watch. Its file is taken, and the rest are its own."""
    parser = argparse.ArgumentParser(allow_abbrev=False, add_help=False)
    flags = ("--exact", "--lossless", "--kernels", "--nvtx", "--full-command")
    valued = ("--probe", "--function", "--budget", "--stack-rate", "--heap-budget", "--cupti")
    for name in flags:
        parser.add_argument(name, dest=name, action="store_true")
    for name in (
        *valued,
        "-o",
        "--output",
        "--max-size",
        "--keep",
        "--capture",
        "--theme",
        "--log",
    ):
        parser.add_argument(name, dest=name, action="append", default=[])
    parser.add_argument("command", nargs=argparse.REMAINDER)
    given = vars(parser.parse_known_args(words)[0])
    pairs = ((name, value) for name in valued for value in given[name])
    return [*filter(given.get, flags), *(word for pair in pairs for word in pair)]
