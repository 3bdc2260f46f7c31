"""The edges of phases, of the model's tree and of the findings on steps, on made-up events."""

from types import SimpleNamespace

import pytest

from liveprof.analysis.analysis import Analysis
from liveprof.analysis.findings import findings_in
from liveprof.analysis.model.basics import Origin, Period
from liveprof.analysis.model.rows.ops import ModuleRow, Share
from liveprof.analysis.model.rows.steps import Phase, phases_in
from liveprof.analysis.steps import breakdown, model_tree
from liveprof.analysis.steps.arithmetic import arithmetic_of
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events.stacks import StackFrame
from tests.support.made_up import step_scene
from tests.support.made_up.scene import START

TORCH = "/venv/lib/python3.12/site-packages/torch"
MODULE, OPTIMIZER = (
    f"{TORCH}/nn/modules/module.py:_call_impl",
    f"{TORCH}/optim/optimizer.py:wrapper",
)


@pytest.mark.parametrize(
    ("frames", "phase"),
    [
        ([f"{TORCH}/utils/data/dataloader.py:__next__", MODULE], Phase.DATA),
        (["train.py:get_batch"], Phase.DATA),
        ([f"{TORCH}/_tensor.py:backward", MODULE], Phase.BACKWARD),
        ([OPTIMIZER, "loop.py:closure", MODULE], Phase.FORWARD),
        ([OPTIMIZER, "loop.py:closure"], Phase.OTHER),
        ([OPTIMIZER], Phase.OPTIMIZER),
        (["train.py:evaluate", MODULE], Phase.OTHER),
        (["train.py:log"], None),
    ],
)
def test_the_phase_of_a_stack(frames, phase):
    pairs = (each.split(":") for each in frames)
    assert phases_in([StackFrame(0, file, 1, name, name, 1) for file, name in pairs])[0] is phase


def modules_of(times, calls=1):
    return [
        ModuleRow(Origin(0, 1), path, time, 0.1, (Share("op", time, forward_calls=calls),), 0, 0)
        for path, time in times.items()
    ]


def tree_of(times, calls=1):
    return model_tree.rows_of(modules_of(times, calls), [])


def test_only_blocks_that_are_alike_are_folded():
    blocks = {f"h.{n}.mlp": 50 if n == 3 else 10 for n in range(5)}
    rows = tree_of(blocks | {"head.0": 2, "head.1": 2})
    assert [(row.path, row.copies, row.totals.time) for row in rows] == [
        *(("h", 1, 90), ("h.3", 1, 50), ("h.3.mlp", 1, 50), ("h.*", 4, 40), ("h.*.mlp", 4, 40)),
        *(("head", 1, 4), ("head.0", 1, 2), ("head.1", 1, 2)),
    ]


def test_a_module_of_brief_ops_is_bound_by_python():
    rows = tree_of({"conv": 10**9, "head": 10**6}, calls=500)
    assert [row.path for row in rows if row.is_python_bound] == ["head"]


def test_an_encoder_and_a_decoder_have_totals():
    paths = ["encoder0.layer0.ffn0", "m.decoder.layer0.encoder", "decoder1.norm0", "my_encoder.a"]
    halves = model_tree.halves_of(modules_of(dict.fromkeys(paths, 1)))
    assert halves == pytest.approx({"encoder": 0.1, "decoder": 0.2})


def kinds_in(batches):
    return [each.kind for each in findings_in(Analysis.of(batches).snapshot())]


def test_findings_come_in_the_order_of_their_stakes():
    assert kinds_in(step_scene.batches(data=0.1, optimizer=0.2)) == []
    assert kinds_in(step_scene.batches(data=0.3, optimizer=0.5)) == [
        "optimizer-bound",
        "input-bound",
    ]
    assert kinds_in(step_scene.batches(data=0.5, optimizer=0.42)) == [
        "input-bound",
        "optimizer-bound",
    ]


@pytest.mark.parametrize(
    ("pace", "is_slowdown"),
    [(lambda t: 1 + t / 8, True), (lambda t: 1 + t / 100, False), (lambda t: 1 + t % 5 / 2, False)],
    ids=["creeping", "barely", "sawtooth"],
)
def test_a_step_that_slows_gradually(pace, is_slowdown):
    assert ("slowdown" in kinds_in(step_scene.batches(pace=pace))) == is_slowdown


@pytest.mark.parametrize(
    ("name", "peak"),
    [("NVIDIA A100-SXM4-40GB", 312e12), ("NVIDIA L4", 121e12), ("NVIDIA L40", None)],
)
def test_only_a_known_gpu_has_a_peak(name, peak):
    on_gpu = [e.Host(), e.Gpu(name), e.Tick(0, 0, 0), e.MemoryLevel("cuda:0", 1, 1)]
    analysis = Analysis.of([*step_scene.batches(), Batch.of(0, START + 21 * 10**9, on_gpu)])
    (process,) = analysis.snapshot().processes
    work = arithmetic_of(process, process.metrics[Period.TOTAL])
    assert (work.flop_rate, work.peak_flop_rate) == (pytest.approx(step_scene.FLOP_RATE), peak)


@pytest.mark.parametrize(("path", "where"), [("2", "module 2"), ("head.2", "head.2")])
def test_a_module_with_a_number_for_a_name_is_called_a_module(path, where):
    op = SimpleNamespace(modules=[Share(path, 1)])
    assert breakdown.Part("aten::mm", 0.5, op).where == where
