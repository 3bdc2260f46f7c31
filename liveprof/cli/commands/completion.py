"""Print the script that completes liveprof's commands and flags in a shell.

examples:
  liveprof completion bash > ~/.local/share/bash-completion/completions/liveprof
  liveprof completion zsh > ~/.zfunc/_liveprof
  liveprof completion fish > ~/.config/fish/completions/liveprof.fish
"""

import argparse
from typing import Any

_FILES = {"FILE", "PATH", "BEFORE", "AFTER", "TABLE", "MODEL", "MODEL.onnx", "MODEL_DIR"}
_PIDS = {"bash": "_liveprof_pids", "zsh": "_pids", "fish": "(__fish_complete_pids)"}
_BASH_PIDS = '_liveprof_pids() { compgen -W "$(pgrep python)" -- "$1"; }'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=_PIDS)


def _mark_values(parser: argparse.ArgumentParser, files: object) -> None:
    actions: list[Any] = parser._actions
    for action in actions:
        if action.metavar in _FILES:
            action.complete = files
        elif str(action.metavar).endswith("PID"):
            action.complete = _PIDS
        elif isinstance(action, argparse._SubParsersAction):
            for subparser in action.choices.values():
                _mark_values(subparser, files)


def run(options: argparse.Namespace) -> int:
    import shtab

    _mark_values(options.parser, shtab.FILE)
    preamble = _BASH_PIDS if options.shell == "bash" else ""
    print(shtab.complete(options.parser, options.shell, preamble=preamble))
    return 0
