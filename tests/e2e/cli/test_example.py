"""The README's first command."""

import signal
from pathlib import Path

import psutil

from liveprof import example
from tests.support.commands import LIVEPROF
from tests.support.terminal import Terminal
from tests.support.waiting import until

SOURCE = Path(example.__file__).with_name(example.SCRIPT).read_text().splitlines()


def line_after(comment):
    return next(number for number, line in enumerate(SOURCE, 2) if comment in line)


def program_of(terminal):
    children = psutil.Process(terminal.child.pid).children()
    return next(each for each in children if each.cmdline()[-1:] == [example.SCRIPT])


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_it_names_both_planted_lines_and_leaves_nothing_behind():
    with Terminal(*LIVEPROF, "example", size=(200, 50)) as terminal:
        terminal.shows("count_words")
        program = program_of(terminal)
        folder = Path(program.cwd())
        terminal.press("6")
        lines = [f"train.py:{line_after(f'The {n} problem')}" for n in ("first", "second")]
        until(lambda: all(each in terminal.text for each in lines), 120, lambda: terminal.text)
        terminal.press("q")
        assert terminal.exit_status() == 0
    assert (has_ended(program), folder.exists()) == (True, False)


def test_it_is_in_ascii_if_asked_and_ends_with_a_killed_liveprof(tmp_path):
    with Terminal(*LIVEPROF, "example", "--ascii", env={"TMPDIR": str(tmp_path)}) as terminal:
        terminal.shows("count_words")
        assert terminal.output.isascii()
        program = program_of(terminal)
        terminal.child.kill(signal.SIGKILL)
        until(lambda: has_ended(program))
