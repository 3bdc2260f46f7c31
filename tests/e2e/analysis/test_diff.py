"""Comparing two runs."""

from tests.support.commands import Recording
from tests.unit.analysis.test_diff import diff, verdicts


def test_two_real_runs(start, tmp_path):
    target = start("timed_ops")
    for name, seconds in (("before", 0.002), ("after", 0.05)):
        with Recording(target.pid) as recording:
            target("take_naps", 20, seconds)
            recording.stop()
            (tmp_path / name).write_bytes(recording.path.read_bytes())
    status, report = diff(tmp_path / "before", tmp_path / "after", "--fail-over", 50)
    assert (status, verdicts(report["ops"])) == (1, {"test::nap": "up"})
