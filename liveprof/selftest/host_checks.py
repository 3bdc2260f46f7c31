"""The checks that need no GPU. Each one's docstring is its title."""

from collections.abc import Iterator

from liveprof.formats.recording import cursor
from liveprof.formats.recording.reader import RecordingReader
from liveprof.formats.recording.series import Destination
from liveprof.formats.reports import json_report
from liveprof.monitor.recording.recorder import Recorder
from liveprof.selftest.bench import Bench, Comparison, Report, first, within

STEPS = 60
CYCLES = 3
STACKS_SECONDS = 5

_OPS = ("aten::addmm", "aten::gelu", "aten::mm")


def stacks(bench: Bench) -> Iterator[Comparison]:
    """Python's stacks, against timers in the program"""
    with bench.watching() as watch:
        watch.until(lambda report: report["functions"])
        share = bench.subject("split_time", STACKS_SECONDS)
    larger, both = (
        first(watch.report["functions"], "total", function=name)
        for name in ("larger_part", "split_time")
    )
    yield Comparison("a function's share", larger and both and larger / both, share, 0.2)


def memory(bench: Bench) -> Iterator[Comparison]:
    """The memory account and owners, against getsizeof and /proc"""
    sizes = bench.subject("keep", 64)
    with bench.watching() as watch:
        report = watch.after_a_walk()
    parts = (row["bytes"] or 0 for row in report["memory_account"] if row["device"] == "cpu")
    yield within(
        0.02, "a list's bytes", first(report["owners"], "bytes", path="kept"), sizes["kept"]
    )
    yield within(0.15, "the account's sum", sum(parts), sizes["resident"])


def ops(bench: Bench) -> Iterator[Comparison]:
    """Ops, against torch.profiler"""
    bench.subject("train", "cpu", 2)
    with bench.watching(exact=True) as watch:
        bench.subject("train", "cpu", STEPS)
    yield from _calls_of_ops(bench, watch.report)


def steps(bench: Bench) -> Iterator[Comparison]:
    """Steps, against timers in the program"""
    bench.subject("train", "cpu", 2)
    with bench.watching() as watch:
        seconds = bench.subject("train", "cpu", STEPS)
    # A step runs from one update to the next, so the first has no start.
    yield Comparison("steps", first(watch.report["steps"], "count"), STEPS, 1)
    yield within(0.3, "a step's ns", first(watch.report["steps"], "p50"), round(seconds * 1e9))


def recording(bench: Bench) -> Iterator[Comparison]:
    """A recording, read back, against torch.profiler"""
    path = bench.folder / "selftest.mcap"
    bench.subject("train", "cpu", 2)
    with bench.watching(Recorder(Destination(path)), exact=True):
        bench.subject("train", "cpu", STEPS)
    with path.open("rb") as file:
        snapshot = cursor.totals_of(RecordingReader(file, path.name))
    yield from _calls_of_ops(bench, json_report.build(snapshot, []))


def _calls_of_ops(bench: Bench, report: Report) -> Iterator[Comparison]:
    counts = bench.twin("profile", "CPU", "train", "cpu", STEPS)
    for name in _OPS:
        yield Comparison(name, first(report["ops"], "calls", name=name), counts.get(name))


def harmlessness(bench: Bench) -> Iterator[Comparison]:
    """Attaching and detaching, against a twin that is left alone"""
    subject, results = bench.subject, set()
    before = len(subject.output)
    for _ in range(CYCLES):
        with bench.watching():
            results.add(subject("compute"))
        results.add(subject("compute"))
    yield Comparison("the result", ", ".join(results), bench.twin("compute"))
    yield Comparison("characters printed", len(subject.output) - before, 0)
