"""The checks that need a GPU. Each one's docstring is its title."""

import statistics
from collections.abc import Iterator

from liveprof.analysis.model.rows.kernels import GRAPH_LAUNCH
from liveprof.protocol.clock import SECOND
from liveprof.selftest.bench import Bench, Comparison, Report, SkippedError, first, within

DEVICE = "cuda:0"
REPEATS = 50
CYCLES = 5
TURNS_SECONDS = 5
MOST_SLOWING = 0.25  # The manual warns of up to 20%.


def nvml(bench: Bench) -> Iterator[Comparison]:
    """The target's GPU in NVML, against CUDA"""
    bench.subject("train", "cuda", 2)
    gpu = bench.subject("describe_gpu")
    with bench.watching() as watch:
        rows = watch.until(lambda report: any(row["cuda_names"] for row in report["gpus"]))["gpus"]
    ours = [row for row in rows if DEVICE in row["cuda_names"]]
    yield within(0.05, "its bytes", first(ours, "memory_total"), gpu["total"])
    if gpu["uuid"]:
        yield Comparison("its UUID", (first(ours, "uuid") or "")[4:], gpu["uuid"])


def gpu_memory(bench: Bench) -> Iterator[Comparison]:
    """GPU memory from before the attach, against memory_stats()"""
    bench.subject("train", "cuda", 2)
    stats = bench.subject("keep_on_gpu")
    with bench.watching() as watch:
        watch.after_a_walk()
        report = watch.until(lambda report: first(report["gpu_memory"], "reserved"))
    pools, account = report["gpu_memory"], report["memory_account"]
    names = {"allocated": "allocated", "reserved": "reserved", "fragments": "inactive_split"}
    if first(pools, "reserved") is not None or stats.get("segment.all.current"):
        for ours, theirs in names.items():
            yield Comparison(
                ours, first(pools, ours, device=DEVICE), stats[f"{theirs}_bytes.all.current"]
            )
    parameters = first(account, "bytes", device=DEVICE, kind="parameters")
    yield within(0.02, "parameters", parameters, stats["parameters"])
    kept = first(report["owners"], "bytes", device=DEVICE, path="kept_on_gpu")
    yield within(0.02, "a list's tensors", kept, stats["kept"])


def pinned_memory(bench: Bench) -> Iterator[Comparison]:
    """Pinned memory, against host_memory_stats()"""
    bench.subject("train", "cuda", 2)
    if not (pinned := bench.subject("pin")):
        raise SkippedError("this PyTorch does not count its pinned memory")
    with bench.watching() as watch:
        measurement = watch.after_a_walk()["processes"][0]["memory_measurement"]
    yield Comparison("bytes", measurement and measurement["pinned_bytes"], pinned)


def out_of_memory(bench: Bench) -> Iterator[Comparison]:
    """An out-of-memory error, against the request"""
    if not bench.subject("keep_on_gpu").get("segment.all.current"):
        raise SkippedError("this allocator does not report its failures")
    with bench.watching() as watch:
        watch.after_a_walk()
        requested = bench.subject("run_out")
    failures = watch.report["out_of_memory"]
    yield Comparison("bytes asked for", first(failures, "requested"), requested)
    yield Comparison("where", first(failures, "function"), "run_out")
    yield Comparison(
        "the largest owner", first(first(failures, "owners") or (), "path"), "kept_on_gpu"
    )


def gpu_waits(bench: Bench) -> Iterator[Comparison]:
    """Waits for the GPU, against timers in the program"""
    bench.subject("take_turns", 0.05)
    with bench.watching() as watch:
        watch.until(lambda report: report["functions"])
        times = bench.subject("take_turns", TURNS_SECONDS)
    report, waited = watch.report, round(times["waited"] * SECOND)
    calls = (
        op["total"] for op in report["ops"] if op["name"].startswith(("cudaStream", "cudaMem"))
    )
    yield within(0.1, "ns in syncs and copies", sum(calls), waited)
    main = [row for row in report["time_account"] if row["tid"] == row["pid"]]
    sampled = main and round(main[0]["shares"]["gpu-wait"] * main[0]["duration"])
    yield Comparison("ns of gpu-wait", sampled or None, waited, 0.2 * times["elapsed"] * SECOND)


def _kernels_in(report: Report) -> list[Report]:
    return [op for op in report["ops"] if op["device"] == DEVICE]


def _count_of_kernels(
    bench: Bench, report: Report, function: str, *arguments: object
) -> Comparison:
    bench.twin(function, *arguments)
    profiled = sum(bench.twin("profile", "CUDA", function, *arguments).values())
    if not profiled:
        raise SkippedError("torch.profiler sees no kernels here")
    return Comparison("kernels", sum(op["calls"] for op in _kernels_in(report)), profiled)


def kernels(bench: Bench) -> Iterator[Comparison]:
    """Kernels, against torch.profiler"""
    bench.end("twin")  # Once torch.profiler has run for the CPU alone, it never sees kernels.
    bench.subject("train", "cuda", 2)
    with bench.watching(kernels=True) as watch:
        bench.subject("train", "cuda", REPEATS)
    yield _count_of_kernels(bench, watch.report, "train", "cuda", REPEATS)
    callers = (each["name"] for op in _kernels_in(watch.report) for each in op["callers"])
    yield Comparison("kernels with no op", sum(not name for name in callers), 0)


def kernel_times(bench: Bench) -> Iterator[Comparison]:
    """Kernel time and idle time, against CUDA events"""
    bench.subject("take_turns", 0.05)
    with bench.watching(kernels=True) as watch:
        times = bench.subject("take_turns", TURNS_SECONDS / 2)
    rows = watch.report["gpu_time"]
    yield within(0.1, "ns busy", first(rows, "busy"), round(times["busy"] * SECOND))
    yield Comparison("idle", first(rows, "idle"), 1 - times["busy"] / times["span"], 0.08)
    yield Comparison("its cause", first(first(rows, "idle_causes") or (), "cause"), "python")


def graphs(bench: Bench) -> Iterator[Comparison]:
    """Replays of a graph from before the attach, against torch.profiler"""
    bench.subject("replay", 1)
    with bench.watching(kernels=True) as watch:
        bench.subject("replay", REPEATS)
    report = watch.report
    yield Comparison("replays", first(report["ops"], "calls", name=GRAPH_LAUNCH), REPEATS)
    yield Comparison("where", first(report["launches"], "function", op=GRAPH_LAUNCH), "replay")
    yield _count_of_kernels(bench, report, "replay", REPEATS)


def cycles(bench: Bench) -> Iterator[Comparison]:
    """Attaching with --kernels and detaching, while graphs replay"""
    subject, timed = bench.subject, 0
    subject("replay", 1)
    before = len(subject.output)
    subject("keep_replaying", True)
    try:
        for _ in range(CYCLES):
            with bench.watching(kernels=True) as watch:
                timed += bool(_kernels_in(watch.until(_kernels_in)))
            subject("train", "cuda", 2)
    finally:
        subject("keep_replaying", False)
    yield Comparison("attaches that timed kernels", timed, CYCLES)
    yield Comparison("characters printed", len(subject.output) - before, 0)


def speed_afterwards(bench: Bench) -> Iterator[Comparison]:
    """The time of a launch after --kernels, against a twin"""
    bench.subject("train", "cuda", 2)
    with bench.watching(kernels=True):
        bench.subject("train", "cuda", 2)
    bench.end("twin")  # torch.profiler has left CUPTI in it too.
    ratios = (bench.subject("time_launches") / bench.twin("time_launches") for _ in range(41))
    yield Comparison("slower by", max(statistics.median(ratios) - 1, 0), 0, MOST_SLOWING)
