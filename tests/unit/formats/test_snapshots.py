"""Made-up memory snapshots of PyTorch."""

import collections
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.commands import by_name
from tests.support.files import refusal_of, report_of, report_or_refusal
from tests.unit.formats.test_traces import json_values

MIB = 1 << 20


def frames(line):
    return [
        {"filename": "CUDACachingAllocator.cpp", "line": 0, "name": "malloc"},
        {"filename": "/env/site-packages/torch/nn/functional.py", "line": 5, "name": "linear"},
        {"filename": "/src/train.py", "line": line, "name": "step"},
    ]


def segment(address, *blocks):
    """A block is a size, and the line that holds it if any does."""
    return {
        "address": address,
        "total_size": sum(size for size, _ in blocks),
        "blocks": [
            {
                "size": size,
                "state": "active_allocated" if line else "inactive",
                "frames": frames(line),
            }
            for size, line in blocks
        ],
    }


def entry(action, address, size, line=1, **more):
    return {"action": action, "addr": address, "size": size, "frames": frames(line), **more}


def saved(path, segments, history=()):
    path.write_bytes(pickle.dumps({"segments": segments, "device_traces": [list(history)]}))
    return path


def test_a_history_that_has_lost_its_start_is_worked_back_from_the_end(tmp_path):
    history = [
        entry("alloc", 9000, 2000, line=20),
        *(entry(action, 5000, 4096, line=10) for action in ("free_requested", "free_completed")),
        entry("free_completed", 9000, 2000),
        entry("alloc", 1536, 100, line=40),
    ]
    report = report_of(saved(tmp_path / "s", [segment(512, (1024, 30), (1024, 40))], history))
    (row,) = report["memory"]
    assert [row[key] for key in ("allocations", "frees", "live_bytes", "peak_bytes")] == [
        2,
        2,
        2048,
        7168,
    ]
    assert {each["line"]: each["bytes"] for each in report["peak"]} == {
        10: 4096,
        20: 2048,
        30: 1024,
    }
    holdings = {
        (each["file"], each["line"], each["library_function"]) for each in report["holdings"]
    }
    assert holdings == {("/src/train.py", 30, "linear"), ("/src/train.py", 40, "linear")}
    assert "no times" in report["processes"][0]["notices"][0]


@pytest.mark.parametrize(("is_expandable", "kinds"), [(False, ["fragmentation"]), (True, [])])
def test_free_pieces_between_live_blocks_are_found(tmp_path, is_expandable, kinds):
    pieces = segment(0, *[(MIB, 7), (99 * MIB, None)] * 4) | {"is_expandable": is_expandable}
    report = report_of(saved(tmp_path / "s", [pieces, segment(1 << 40, (50 * MIB, None))]))
    assert [each["kind"] for each in report["findings"]] == kinds
    assert report["gpu_memory"][0]["fragments"] == 396 * MIB * (not is_expandable)


def test_a_failure_has_the_figures_of_its_own_moment(tmp_path):
    history = [
        entry("oom", 0, 200 * MIB, line=9, time_us=1_700_000_000_000_000),
        entry("free_completed", 0, 100 * MIB, line=4, time_us=1_700_000_000_000_050),
        entry("segment_free", 0, 500 * MIB, time_us=1_700_000_000_000_090),
    ]
    report = report_of(saved(tmp_path / "s", [], history))
    (failure,) = report["out_of_memory"]
    assert [failure[key] for key in ("allocated", "reserved", "line")] == [100 * MIB, 500 * MIB, 9]
    assert by_name(report["findings"], "kind")["fragmentation"]["line"] == 9


def test_a_pickle_that_names_a_global_is_refused(tmp_path):
    assert "could run any code" in refusal_of(
        "report", saved(tmp_path / "s", [collections.OrderedDict()])
    )


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 9)), min_size=1), st.integers(0, 20))
def test_any_end_of_a_history_gives_the_true_live_and_peak_bytes(scratch, toggles, lost):
    live, history, levels = {}, [], [0]
    for slot, blocks in toggles:
        if slot in live:
            history.append(entry("free_completed", slot * MIB, live.pop(slot)))
        else:
            history.append(entry("alloc", slot * MIB, live.setdefault(slot, 512 * blocks)))
        levels.append(sum(live.values()))
    lost = min(lost, len(history) - 1)
    segments = [segment(slot * MIB, (size, 1)) for slot, size in live.items()]
    report = report_of(saved(scratch / "s", segments, history[lost:]))
    (row,) = report["memory"]
    assert (row["live_bytes"], row["peak_bytes"]) == (levels[-1], max(levels[lost:]))
    assert sum(each["bytes"] for each in report["peak"]) == row["peak_bytes"]


@given(
    st.dictionaries(st.sampled_from(["action", "addr", "size", "frames", "time_us"]), json_values)
)
def test_any_entry_gives_a_report_or_a_refusal(scratch, changes):
    history = [entry("alloc", 512, 512) | changes]
    report = report_or_refusal(saved(scratch / "s", [segment(0, (512, 3))], history))
    assert report is None or report["memory"][0]["pool_allocated_bytes"] == 512
