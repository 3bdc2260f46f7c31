"""`pytest -m gpu`: the self-test's checks on real hardware. They change no setting of the GPU."""

import sys
from pathlib import Path

import pytest

from liveprof.selftest import runner

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(
        not any(Path("/dev", name).exists() for name in ("nvidiactl", "dxg")),
        reason="there is no NVIDIA GPU",
    ),
]


@pytest.mark.parametrize("check", [each for each, need in runner.CHECKS.items() if need == "GPU"])
def test_on_a_real_gpu(check):
    with runner.bench_for(sys.executable) as bench:
        verdict, _, details = runner.outcome_of(check, bench)
    if verdict == runner.SKIPPED:
        pytest.skip(details[-1])
    assert verdict == runner.PASS, details
