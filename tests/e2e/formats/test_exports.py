"""`export`, and reports as CSV."""

from tests.support.commands import Recording, calls
from tests.support.files import (
    SHARED,
    exported,
    needs_shared,
    saved,
)
from tests.support.made_up import stack_scene
from tests.support.system import trace_processor
from tests.support.system.trace_processor import ERRORS, needs_node
from tests.unit.formats.test_exports import recording as recording

OPS = "select name, count(*) from slice where category = 'op' group by name"


@needs_node
def test_perfetto_loads_a_real_run(start, tmp_path):
    target = start("training")
    with Recording(target.pid, "--capture", 30) as recording:
        target("train", 10)
        recording.stop()
        trace = exported(recording.path, "perfetto", tmp_path)
    errors, ops, counters, tensors = trace_processor.query(
        trace,
        ERRORS,
        OPS,
        "select name from counter_track",
        "select count(*) from slice where category = 'tensor' and dur >= 0",
    )
    assert (errors, dict(ops)) == ([], calls(recording.report))
    assert {("tensor bytes on cpu live",), ("process bytes resident",)} <= set(counters)
    assert tensors[0][0] > 0


@needs_node
@needs_shared
def test_perfetto_loads_an_imported_gpu_trace(tmp_path):
    trace = exported(SHARED / "kineto" / "nccl_rank0.json.gz", "perfetto", tmp_path)
    errors, ops = trace_processor.query(trace, ERRORS, OPS)
    on_host, labels, on_gpu = 2329, 14, 1154
    assert (errors, sum(count for _, count in ops)) == ([], on_host + labels + on_gpu)


@needs_node
def test_perfetto_nests_the_sampled_stacks(tmp_path):
    trace = exported(saved(tmp_path / "run.mcap", stack_scene.batches()), "perfetto", tmp_path)
    errors, callers = trace_processor.query(
        trace,
        ERRORS,
        "select parent.name, sum(slice.dur) from slice join slice parent on "
        "slice.parent_id = parent.id where slice.name = 'tokenize' group by 1 order by 1",
    )
    assert (errors, callers) == ([], [("handle", 4 * 10**9), ("load", 2 * 10**9)])
