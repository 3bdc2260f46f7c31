"""What liveprof does in IPython. That is only imported once it runs, so it stays optional."""

import argparse
import importlib
import shlex
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from liveprof.errors import LiveprofError

_USAGE = "%%liveprof [-o FILE] [--force] [--sampled] [--kernels]"


def _shell() -> Any:
    module = sys.modules.get("IPython.core.getipython")
    return module and module.get_ipython()


def is_cell(frame: Any) -> bool:
    """Whether this frame is the body of a notebook's cell."""
    shell = _shell()
    return (
        hasattr(shell, "kernel")
        and frame.f_code.co_name == "<module>"
        and frame.f_globals is shell.user_global_ns
    )


def display(thing: object) -> None:
    importlib.import_module("IPython.display").display(thing)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise LiveprofError(f"{message}. Write {_USAGE}")


def register_magic(shell: Any, profile: Callable[..., Any]) -> None:
    parser = _Parser(add_help=False)
    parser.add_argument("-o", "--output")
    parser.add_argument("--force", action="store_true")
    parser.add_argument("--sampled", dest="exact", action="store_false")
    parser.add_argument("--kernels", action="store_true")

    def liveprof(line: str, cell: str) -> None:
        """Profiles the cell, and shows the findings, the step and the top ops.

        %%liveprof [-o FILE] [--force] [--sampled] [--kernels]
        """
        with profile(**vars(parser.parse_args(shlex.split(line)))) as collected:
            result = shell.run_cell(cell)
        display(collected)
        if error := result.error_before_exec or result.error_in_exec:
            error._render_traceback_ = list  # IPython has shown it already.
            raise error

    shell.register_magic_function(liveprof, "cell")
