"""Ops of real PyTorch processes."""

import json
import signal
import statistics
import time

import pytest

from liveprof.attach.connect import entry
from liveprof.attach.inject.ptrace import Tracee
from tests.support.commands import Recording, by_name, calls, patched_liveprof
from tests.support.files import report_of
from tests.support.shim import pointers_to_the_shim
from tests.support.waiting import until
from tests.support.watching import Watching

BUCKET_ERROR = 0.032


def callers(op):
    return {link["name"]: link["calls"] for link in op["callers"]}


@pytest.mark.parametrize("threads", [1, 4])
def test_calls_and_allocations_equal_those_of_torchs_profiler(start, threads):
    target = start("training")
    target("prepare", threads)
    target("train", 1)
    expected = target("train_under_profiler", 25)
    with Recording(target.pid, "--exact") as recording:
        target("train", 25)

    report = recording.report
    assert calls(report) == expected["calls"]
    assert calls(report)["ConvolutionBackward0"] == 25 * threads
    (memory,) = report["memory"]
    for counter in ("allocations", "allocated_bytes", "frees"):
        assert memory[counter] == expected[counter] > 0
    assert (report["dropped"], report["complete"]) == (0, True)
    assert not any(op["sampled"] for op in report["ops"])


def test_both_profilers_agree_when_they_watch_at_once(start):
    target = start("training")
    target("train_under_profiler", 1)
    with Recording(target.pid, "--exact") as recording:
        expected = target("train_under_profiler", 10)
    assert calls(recording.report) == expected["calls"]


def test_an_op_of_known_duration_is_reported_at_that_duration(start):
    target = start("timed_ops")
    with Recording(target.pid, "--exact") as recording:
        naps, outers = target("run_outer", 15)
    ops = by_name(recording.report["ops"])
    nap, outer = ops["test::nap"], ops["test::outer"]

    # The program's clocks stand just inside the one op, and just outside the other.
    assert sum(naps) <= nap["total"] * 1.0001 <= outer["total"] <= sum(outers) * 1.0001
    assert nap["p50"] == pytest.approx(statistics.median(naps), rel=BUCKET_ERROR + 0.02)
    assert max(naps) <= nap["max"] * 1.0001
    assert nap["p50"] <= nap["p99"] <= nap["max"]
    assert outer["self"] >= 15 * 10_000_000
    assert nap["self"] == nap["total"]
    assert outer["self"] + nap["total"] == outer["total"]
    assert callers(nap) == {"test::outer": 30}
    assert outer["callees"] == [{"name": "test::nap", "calls": 30, "total": nap["total"]}]


def test_self_times_add_up_to_the_time_of_the_outermost_ops(start):
    target = start("training")
    with Recording(target.pid, "--exact") as recording:
        target("train", 10)
    ops = recording.report["ops"]
    outermost = sum(link["total"] for op in ops for link in op["callers"] if link["name"] is None)
    assert sum(op["self"] for op in ops) == outermost > 0


def test_a_hang_shows_as_the_op_that_a_thread_is_in(start):
    target = start("timed_ops")

    def stack(report):
        return by_name(report["threads"]).get("stuck", {}).get("stack")

    with Watching(target.pid) as watching:
        target("start_hanging")
        (first,) = stack(watching.until(stack))
        assert first["op"] == "test::hang"
        watching.until(lambda report: stack(report)[0]["elapsed"] > first["elapsed"] + 500_000_000)
        target("stop_hanging")
        report = watching.until(lambda report: "test::hang" in calls(report))
    assert not stack(report)
    assert by_name(report["ops"])["test::hang"]["total"] > 500_000_000


def test_calls_that_end_oddly_leave_no_trace_on_later_ones(start):
    target = start("timed_ops")
    with Recording(target.pid) as recording:
        target("fail")
        target("overlap_labels")
        target("end_label_elsewhere")
        target("all_reduce", 5)
    ops = by_name(recording.report["ops"])
    assert [ops[name]["calls"] for name in ("test::fail", "first", "second", "traveller")] == [
        1
    ] * 4
    assert callers(ops["aten::neg"]) == {None: 1, "second": 1}
    assert callers(ops["aten::sin"]) == {None: 1}
    assert callers(ops["aten::cos"]) == {None: 2}
    assert (ops["gloo:all_reduce"]["calls"], ops["gloo:all_reduce"]["self"]) == (5, 0)
    assert not any(thread["stack"] for thread in recording.report["threads"])


def test_calls_nested_past_the_limit_are_counted_as_dropped(start):
    target = start("timed_ops")
    with Recording(target.pid) as recording:
        target("nest", 140)
    assert calls(recording.report) == {"test::nest": 128}
    assert recording.report["dropped"] == 12
    assert "12 events had to be dropped" in recording.messages


def test_an_op_nested_in_itself_counts_once_in_a_trace_too(tmp_path):
    events = [
        {"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": depth, "dur": 100 - 2 * depth}
        for depth, name in enumerate("abaab")
    ]
    (tmp_path / "trace").write_text(json.dumps(events))
    totals = {op["name"]: op["total"] for op in report_of(tmp_path / "trace")["ops"]}
    assert totals == {"a": 100_000, "b": 98_000}


@pytest.mark.parametrize("names", ["aaa", "aba", "abcab"])
def test_an_op_nested_in_itself_counts_once_in_its_total(start, names):
    target = start("timed_ops")
    with Recording(target.pid) as recording:
        elapsed = target("nest_labels", list(names))
    ops = by_name(recording.report["ops"])
    for name in names:
        assert ops[name]["calls"] == names.count(name)
        assert 50_000_000 <= ops[name]["total"] <= elapsed * 1.0001


def test_endless_labels_crowd_out_no_other_kind_of_name(start):
    target = start("timed_ops")
    target("use_a_span")
    with Watching(target.pid) as watching:
        for first in range(0, 6000, 2000):
            target("label", [f"request {number}" for number in range(first, first + 2000)])
            watching.until(
                lambda report, first=first: calls(report).get("aten::neg") == first + 2000
            )
        target("end_label_elsewhere")
        target("use_a_span")
    with Recording(target.pid, "--function", "__main__:fail") as later:
        target("fail")
    counted = calls(watching.report)
    labels = [name for name in counted if name.startswith("request")]
    assert (len(labels), counted["(names past the limit)"]) == (4000, 2000)
    assert counted["aten::cos"] == counted["traveller"] == 1
    assert by_name(watching.report["spans"])["late span"]["calls"] == 1
    assert by_name(later.report["spans"])["__main__:fail"]["calls"] == 1


def test_time_with_the_hooks_off_is_neither_covered_nor_exact(start):
    target = start("timed_ops")
    forgetful = patched_liveprof(
        "from liveprof.attach.connect import subscription\nsubscription.LEASE_SECONDS = 1.5"
    )
    with Recording(target.pid, command=forgetful) as recording:
        target("label", ["before"])
        recording.until(lambda report: "before" in calls(report))
        recording.process.send_signal(signal.SIGSTOP)
        until(lambda: not pointers_to_the_shim(target.pid, "libc10.so"))
        off = time.monotonic_ns()
        target("take_naps", 1, 1.0)
        off = time.monotonic_ns() - off
        recording.process.send_signal(signal.SIGCONT)
        recording.until(lambda report: report["processes"][0]["unhooked"])
        target("label", ["after"])
    (process,), (memory,) = recording.report["processes"], recording.report["memory"]
    assert calls(recording.report) == {"before": 1, "after": 1, "aten::neg": 2}
    assert process["unhooked"] >= off
    assert process["coverage"] <= 1 - off / recording.report["duration"]
    assert "The hooks were off for" in process["notices"][0]
    assert not memory["exact"]


def test_a_slow_entry_is_a_gap(start, monkeypatch):
    real_subscribe = entry.subscribe
    monkeypatch.setattr(entry, "subscribe", lambda *a: time.sleep(2.5) or real_subscribe(*a))
    with Watching(start("timed_ops").pid) as watching:
        report = watching.until(lambda report: report["processes"][0]["unhooked"] > 2.5e9)
    assert "The hooks were off for" in report["processes"][0]["notices"][0]


def test_the_time_in_which_entry_was_refused_is_a_gap(start):
    target = start("timed_ops")
    tracee = Tracee(target.pid)  # Now nobody else can trace it.
    with Watching(target.pid) as watching:
        watching.until(lambda report: report["duration"] > 3e9)
        tracee.detach()
        (process,) = watching.until(lambda r: r["processes"][0]["unhooked"])["processes"]
    assert process["unhooked"] > 2e9
    assert watching.report["processes"][0]["coverage"] < 0.9


def test_an_engine_imported_after_the_attach_is_picked_up(start):
    target = start("plain")
    with Watching(target.pid) as watching:
        assert "tensors will appear if it imports one" in watching.notices
        target("import_torch")
        watching.until(lambda report: report["processes"][0]["engine_versions"].get("pytorch"))
        target("multiply", 7)
    assert calls(watching.report)["aten::mm"] == 7
    assert not watching.notices
    assert target.finish() == (0, "")


def test_a_gil_that_never_comes_free_holds_up_nothing(start):
    target = start("plain")
    target("import_torch")
    target("hold_the_gil")
    with Recording(target.pid) as recording:
        pass
    assert recording.report["processes"][0]["engines"] == ["pytorch"]
    assert recording.report["memory"][0]["allocations"] == 0


def test_a_viewer_sees_neither_the_probes_nor_the_functions_of_another(start):
    target = start("training")
    extras = {"probes": ("libtorch_cpu:at::native::convolution",), "functions": ("__main__:train",)}
    with Watching(target.pid) as first, Watching(target.pid, **extras) as second:
        target("train", 5)
    own, others = by_name(first.report["ops"]), by_name(second.report["ops"])
    probe = others.pop("at::native::convolution")
    assert calls(first.report) == {name: op["calls"] for name, op in others.items()}
    kinds = [sorted(span["kind"] for span in each.report["spans"]) for each in (first, second)]
    assert kinds == [["step"], ["function", "step"]]
    assert own["aten::convolution"]["self"] == others["aten::convolution"]["self"] + probe["self"]
    assert callers(own["aten::_convolution"]) == {"aten::convolution": 5}
