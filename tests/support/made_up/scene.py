"""A made-up process, as events. Its clock is its own, so what is drawn from it is repeatable."""

import itertools

from liveprof.analysis.analysis import Analysis
from liveprof.protocol import latency
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.tui.feeds.feed import Feed

START = 1_800_000_000 * 10**9
TICK = 500_000_000
MIB = 1 << 20

LINEAR, ADDMM, ATTENTION, CLONE, GELU = range(1, 6)
NAMES = [
    e.OpName(LINEAR, "aten::linear", "cpu"),
    e.OpName(ADDMM, "aten::addmm", "cpu"),
    e.OpName(ATTENTION, "aten::_scaled_dot_product_flash_attention_for_cpu", "cpu"),
    e.OpName(CLONE, "aten::clone", "cpu"),
    e.OpName(GELU, "aten::gelu", "cpu"),
    e.ModuleName(1, "transformer.h.0.mlp.c_fc"),
    e.ModuleName(2, "lm_head"),
    e.SourceLine(1, "/srv/app/serve.py", 88, "handle"),
    e.SourceLine(2, "/srv/app/model.py", 31, "forward"),
]
THREADS = [
    e.Thread(4182, 4182, "main", "main"),
    *(e.Thread(tid, tid, "openmp", "openmp") for tid in (4190, 4191, 4192)),
    e.Thread(4200, 4200, "loader_0", "loader"),
]
HOST = [
    e.Host("10.0.0.7", "Ubuntu 24.04", "Linux 6.8.0", "Xeon", 16, 8, 2400.0, 64 << 30, "570.86"),
    e.Gpu("NVIDIA A100-SXM4-40GB", "GPU-1234", 0x20B010DE, 40 << 30),
]
WEIGHT = e.Parameter("lm_head.weight", "cpu", 4096, 50257 * 768 * 4, "float32", (50257, 768))


def calls(op, caller, count, self_time, each):
    spread = {latency.bucket_of(each): count - 1, latency.bucket_of(3 * each): 1}
    return [
        e.OpCalls(op, caller, count, self_time, (count + 2) * each, 3 * each),
        e.OpLatency(op, latency.encode(spread)),
    ]


def opening(source=0, pid=4182, probes=None):
    process = e.Process("gpu-7", pid, START - 10**12, 0, "python serve.py --port 8000")
    probes = [e.Engine("pytorch", "2.13.0"), WEIGHT] if probes is None else probes
    outside = [process, e.ProcessTimes(0, 0), e.Resources(8, 4.0, 900 * MIB), *THREADS, *HOST]
    yield Batch.of(source, START, [e.Keyframe(e.PROCESS_SCOPE, 1), *outside])
    yield Batch.of(source, START, [e.Keyframe(e.PROBES_SCOPE), *probes])


def outside_tick(index, source=0):
    times = [
        e.ThreadTimes(4182, TICK * 81 // 100, TICK // 50, 12, 3, "R"),
        *(e.ThreadTimes(tid, TICK // 3, TICK * 2 // 5, 40, 25, "R") for tid in (4190, 4191, 4192)),
        e.ThreadTimes(4200, 0, 0, 0, 0, "S"),
    ]
    resources = e.Resources(8, 4.0, (900 + 3 * index) * MIB)
    events = [e.ProcessTimes(TICK, TICK * 181 // 100), resources, *times]
    return Batch.of(source, START + index * TICK, events)


def inside_tick(index, source=0):
    square = ("float32", (512, 1536))
    events = [
        e.Tick(TICK, TICK, 0),
        *calls(LINEAR, 0, 576, 2_000_000, 414_000),
        *calls(ADDMM, LINEAR, 576, 230_000_000 + index % 5 * 2_000_000, 410_000),
        *calls(ATTENTION, 0, 24, 90_000_000, 3_400_000),
        *calls(GELU, 0, 144, 14_000_000, 96_000),
        *calls(CLONE, 0, 1, 700_000, 230_000),
        e.ModuleTime(ADDMM, 1, 300),
        e.ModuleTime(ADDMM, 2, 700),
        e.CallSample(ADDMM, 1, 409_000, (("float32", (3072,)), ("float32", (1, 768)))),
        e.ThreadCalls(4182, ((LINEAR, 300_000), (ADDMM, 290_000))),
        e.ThreadCalls(4200, ((CLONE, index * TICK),)),
        e.Allocations(CLONE, "cpu", 1, 3 * MIB, 0, 0),
        e.Allocations(
            LINEAR, "cpu", 576, (40 + index % 4 * 5) * MIB, 576, (40 + index % 4 * 5) * MIB
        ),
        e.MemoryLevel("cpu", 3 * index * MIB, (3 * index + 20) * MIB),
        e.Tensor(
            1000 * index, "cpu", index << 24, 3 * MIB, TICK // 2, CLONE, 1, *square, False, None
        ),
        e.Tensor(
            1000 * index + 1, "cpu", 64, 12288, TICK // 4, LINEAR, 2, None, None, False, 3_000_000
        ),
        e.AllocationSite(CLONE, 1, "cpu", index, 3 * index * MIB, index * TICK, *square),
    ]
    return Batch.of(source, START + index * TICK, events)


def batches(ticks=40, source=0, pid=4182):
    yield from opening(source, pid)
    yield Batch.of(source, START, [e.Keyframe(e.HOOKS_SCOPE, 1), e.Tick(0, 0, 0), *NAMES])
    for index in range(1, ticks + 1):
        yield outside_tick(index, source)
        yield inside_tick(index, source)


def span_ticks(ticks=40):
    for index in range(1, ticks + 1):
        names = [e.OpName(8, "step", "cpu", "step"), e.OpName(9, "app:load", "cpu", "function")]
        times = [*calls(8, 0, 9, 0, (30 + index // 10 * 8) * 10**6), *calls(9, 0, 9, 0, 12 * 10**6)]
        yield Batch.of(0, START + index * TICK, [e.Tick(TICK, TICK, 0), *names, *times])


def capture(index, source=0):
    """Half a second that ends with this tick, in which each `linear` calls an `addmm`."""
    ages = range(TICK, 0, -TICK // 10)
    rows = [(4182, ADDMM, age - 2_000_000, 30_000_000) for age in ages]
    rows += [(4182, LINEAR, age, 40_000_000) for age in ages] + [(4200, CLONE, TICK // 2, 10**8)]
    time = START + index * TICK
    yield Batch.of(source, time, [e.Calls(*zip(*rows, strict=True)), *NAMES[:5]])
    yield Batch.of(source, time, [e.Capture(TICK, len(rows), False)])


def mark(index, label):
    return Batch.of(0, START + index * TICK, [e.Mark(label)])


def in_order(*streams):
    return sorted(itertools.chain(*streams), key=lambda batch: batch.time)


class SceneFeed(Feed):
    def __init__(self, stream):
        super().__init__()
        self.analysis = Analysis.of(stream)

    def latest(self):
        return self.analysis.snapshot()
