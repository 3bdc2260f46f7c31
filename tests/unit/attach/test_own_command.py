import shlex
import sys

import pytest

from liveprof.attach.checks import own_command


@pytest.mark.parametrize(
    ("given", "advised"),
    [
        ("record 5 -o a.mcap --exact", "record 5 -o a.mcap --exact"),
        ("run --no-ui -o a.mcap --probe 'x:f*' -- sim --exact", "attach 5 --probe 'x:f*'"),
        ("run --exact --probe=x:f sim", "attach 5 --exact --probe x:f"),
        ("run sim --function secret --budget -- x", "attach 5"),
        ("attach gpu:5 --ssh 'sshpass -p secret ssh'", "attach 5"),
    ],
)
def test_the_advice_keeps_the_options_and_nothing_of_the_program(monkeypatch, given, advised):
    monkeypatch.setattr(sys, "argv", ["/venv/bin/liveprof", *shlex.split(given)])
    assert own_command.under_sudo(5) == f"sudo /venv/bin/liveprof {advised}"
