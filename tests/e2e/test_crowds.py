"""Programs with many threads, forks or compiled code."""

import pytest

from tests.support.commands import Recording, calls
from tests.support.watching import Watching


@pytest.mark.parametrize(("count", "at_once"), [(200, 200), (5000, 4)])
def test_many_threads(start, count, at_once):
    target = start("crowds")
    with Recording(target.pid) as recording:
        target("run_threads", count, at_once)
    assert (calls(recording.report), recording.report["dropped"]) == ({"aten::neg": count}, 0)
    assert recording.report["memory"][0]["live_bytes"] == 0


def test_forking_data_loader_workers(start):
    target = start("crowds")
    with Recording(target.pid) as recording:
        assert target("load", 10) == 10 * sum(index**2 for index in range(16))
    assert calls(recording.report)["aten::sum"] == 2 * 40  # Each calls an overload of itself.
    squares = [op["calls"] for op in recording.report["ops"] if op["name"] == "aten::square"]
    assert sum(squares) == 8 * 20  # The workers of earlier epochs may have been summed into one.
    assert target.finish() == (0, "")


def test_children_forked_while_hooks_change_neither_hang_nor_keep_our_sockets(start):
    target = start("crowds")
    with Watching(target.pid):
        assert target("fork_beside_ops", 150) == [0]


def test_compiled_code_is_seen_and_not_compiled_again(start):
    target = start("crowds")
    before = target("run_compiled", 2)
    with Recording(target.pid) as recording:
        assert target("run_compiled", 5) == before == [3, 1]
    counted = calls(recording.report)
    assert counted["aten::mm"] == 5
    assert [count for name, count in counted.items() if "Torch-Compiled Region" in name] == [5]
