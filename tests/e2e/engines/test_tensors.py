"""Tensor memory of real PyTorch processes."""

import pytest

from tests.support.commands import Recording
from tests.support.target import line_of
from tests.support.watching import Watching

PILED_BYTES = 128 * 96 * 8


@pytest.fixture
def target(start):
    return start("tensors")


def assert_is_the_pile(row):
    assert (row["op"], row["dtype"], list(row["shape"])) == ("aten::clone", "float64", [128, 96])
    assert (row["line"], row["function"]) == (line_of("tensors", "the pile"), "pile_up")
    assert row["file"].endswith("pytorch/tensors.py")


def test_tensors_that_pile_up_show_with_shape_dtype_and_line(target):
    with Recording(target.pid) as recording:
        target("pile_up", 50)
    report = recording.report
    assert len({tensor["id"] for tensor in report["tensors"]}) == 50
    for tensor in report["tensors"]:
        assert_is_the_pile(tensor)
        assert tensor["bytes"] == PILED_BYTES
        assert 0 < tensor["age"] < report["duration"]
    (site,) = report["holdings"]
    assert_is_the_pile(site)
    assert site["bytes"] == report["memory"][0]["live_bytes"] == 50 * PILED_BYTES


def test_a_pile_shows_among_so_many_ops_that_few_are_looked_at(target):
    with Recording(target.pid) as recording:
        target("add", 400_000)
        target("pile_up_small", 4000, 200)
        target("pile_up", 1)
    report = recording.report
    large, *small = report["tensors"]
    assert_is_the_pile(large)
    assert not large["shape_inferred"]
    assert {(t["op"], t["dtype"], *t["shape"]) for t in small} == {("aten::neg", "float32", 1)}
    assert any(tensor["shape_inferred"] for tensor in small)
    (memory,) = report["memory"]
    assert (memory["allocations"], memory["frees"]) == (1_304_001, 1_300_000)
    assert memory["allocated_bytes"] == 1_304_000 * 4 + PILED_BYTES


def test_tensors_freed_in_another_thread_leave_nothing_behind(target):
    with Recording(target.pid, "--exact") as recording:
        target("hand_over", 20_000, 3)
    (memory,) = recording.report["memory"]
    assert memory["allocations"] == memory["frees"] == 2 * 20_000 * 3
    assert (memory["live_bytes"], memory["unknown_frees"], memory["exact"]) == (0, 0, True)
    assert recording.report["tensors"] == recording.report["holdings"] == []


def test_listed_tensors_go_when_they_are_freed(target):
    with Watching(target.pid) as watching:
        target("pile_up", 5)
        watching.until(lambda report: len(report["tensors"]) == 5)
        target("release")
        report = watching.until(lambda report: not report["tensors"])
        activity = watching.monitor.snapshot().processes[0].activity
    assert report["memory"][0]["peak_bytes"] == 5 * PILED_BYTES
    assert [row.lifetime is None for row in activity] == [False] * 5 + [True] * 5


def test_a_peak_between_ticks_is_exact(target):
    with Recording(target.pid) as recording:
        target("spike", 123_456_789)
    assert recording.report["memory"][0]["peak_bytes"] == 123_456_789


def test_frees_of_earlier_tensors_are_counted_apart(target):
    target("pile_up", 9)
    with Recording(target.pid) as recording:
        target("release")
    (memory,) = recording.report["memory"]
    assert (memory["unknown_frees"], memory["frees"], memory["live_bytes"]) == (9, 0, 0)


def test_shapes_dtypes_and_lines(target):
    kinds = [([], "bool"), ([70_000, 3], "bfloat16"), ([2, 1, 3, 1, 2, 1, 5], "complex64")]
    file_names = ["<stdin>", "/tmp/modèle.py", "/tmp/模型.py", "/tmp/🤗.py"]
    with Recording(target.pid) as recording:
        for shape, dtype in kinds:
            target("keep", shape, dtype)
        target("keep_through_module")
        for name in file_names:
            target("keep_from", name)
    tensors = sorted(recording.report["tensors"], key=lambda tensor: tensor["id"])
    assert [(tensor["shape"], tensor["dtype"]) for tensor in tensors[:3]] == kinds
    assert tensors[3]["line"] == line_of("tensors", "through a module")
    assert [(each["file"], each["line"]) for each in tensors[4:]] == [(n, 2) for n in file_names]


def test_a_large_tensor_shows_behind_very_many_small_ones(target):
    with Recording(target.pid) as recording:
        target("keep_many", 100_000)
        target("pile_up", 1)
    report = recording.report
    assert_is_the_pile(report["tensors"][0])
    assert report["holdings"][0]["tensors"] == 100_000
    assert report["memory"][0]["live_bytes"] == 400_000 + PILED_BYTES


def test_more_tensors_than_the_table_holds_make_the_totals_inexact(target):
    with Recording(target.pid) as recording:
        target("keep_many", 600_000)
    (memory,) = recording.report["memory"]
    assert (memory["allocations"], memory["exact"]) == (600_000, False)
    assert "too many live tensors" in recording.messages


def test_exceptions_and_unusual_tensors_pass_through_the_hooks(target):
    expected = target("unusual_tensors")
    with Recording(target.pid) as recording:
        assert "can't allocate memory" in target("run_out_of_memory")
        assert target("unusual_tensors") == expected
    assert recording.report["memory"][0]["peak_bytes"] < 1 << 20


def test_what_a_program_held_at_its_exit_stays_in_the_report(target):
    with Recording(target.pid) as recording:
        target("pile_up", 3)
        assert target.finish() == (0, "")
        recording.wait()
    assert [tensor["bytes"] for tensor in recording.report["tensors"]] == [PILED_BYTES] * 3
    assert recording.report["processes"][0]["ending"] == "exit"
