from liveprof.analysis.model.snapshot import CaptureRow
from liveprof.analysis.views.idle_lanes import CAUSES, idle_lanes
from liveprof.analysis.views.timeline import Timeline
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import Calls, Capture, OpName

MILLISECOND = 10**6
END = 100 * MILLISECOND


def test_each_gap_between_the_streams_has_the_cause_that_the_host_shows():
    names = ("kernel", "enumerate(DataLoader)#_Single", "aten::stack", "c10d::barrier", "a label")
    ops = [OpName(n, name, "cpu" if n > 1 else "cuda:0") for n, name in enumerate(names, 1)]
    on_gpu = [(7, 1, start, 2) for start in (0, 10, 20, 30, 40, 50)] + [(8, 1, 1, 3)]
    on_host = [(1, 2, 4, 6), (1, 3, 5, 4), (1, 3, 12, 7), (1, 4, 22, 8), (1, 5, 32, 18)]
    rows = [(t, op, END - at * MILLISECOND, n * MILLISECOND) for t, op, at, n in on_gpu + on_host]
    batch = Batch.of(0, END, [*ops, Calls(*zip(*rows, strict=True))])
    timeline = Timeline(CaptureRow(END, 0, Capture(END, len(rows), False)), [batch])
    (lane,) = idle_lanes(timeline, [45 * MILLISECOND]).values()
    assert [(gap.start // MILLISECOND, CAUSES[gap.op].value) for gap in lane] == [
        (4, "data"),
        (12, "launches"),
        (22, "collective"),
        (32, "python"),
        (42, "gc"),
    ]
