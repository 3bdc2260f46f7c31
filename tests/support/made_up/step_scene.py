"""A made-up training loop, with the process of `scene.py`. It takes 5 steps in each tick."""

from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from tests.support.made_up import scene
from tests.support.made_up.scene import START, TICK

FLOP_RATE = 2 * 40 * 10**6 * e.WORK_UNIT
STEP, LOADER, OPTIMIZER, NODE, MATMUL, SQRT = range(1, 7)
NAMES = [
    e.OpName(STEP, e.OPTIMIZER_STEP, "cpu", "step"),
    *(
        e.OpName(op, name, "cpu", "op", "pytorch")
        for op, name in [
            (LOADER, "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"),
            (OPTIMIZER, "Optimizer.step#AdamW.step"),
            (NODE, "autograd::engine::evaluate_function: MmBackward0"),
            (MATMUL, "aten::mm"),
            (SQRT, "aten::sqrt"),
        ]
    ),
    *(e.ModuleName(n + 1, f"blocks.{n}.mlp") for n in range(4)),
    e.ModuleName(5, e.OPTIMIZER_MODULE),
]
WEIGHTS = [
    e.Parameter(f"blocks.{n}.mlp.weight", "cpu", n << 24, 4 << 20, "float32", (1024, 1024))
    for n in range(4)
]


def _calls(op, caller, share, *, has_self_time=True):
    each = int(share * TICK / 7)
    return scene.calls(op, caller, 5, 7 * each if has_self_time else 1, each)


def batches(data=0.1, optimizer=0.2, pace=lambda seconds: 1, ticks=40):
    passes = (0.95 - data - optimizer) / 3
    yield from scene.opening(probes=[e.Engine("pytorch", "2.13.0"), *WEIGHTS])
    yield Batch.of(0, START, [e.Keyframe(e.HOOKS_SCOPE, 1), e.Tick(0, 0, 0), *NAMES])
    for index in range(1, ticks + 1):
        events = [
            e.Tick(TICK, TICK, 0),
            *_calls(STEP, 0, pace(index / 2), has_self_time=False),
            *_calls(LOADER, 0, data),
            *_calls(OPTIMIZER, 0, optimizer, has_self_time=False),
            *_calls(SQRT, OPTIMIZER, optimizer),
            *_calls(NODE, 0, 2 * passes, has_self_time=False),
            *_calls(MATMUL, NODE, 2 * passes),
            _calls(MATMUL, 0, passes)[0],
            e.OpWork(MATMUL, 10, 0, 40 * 10**6, 10**5),
            e.ModuleTime(SQRT, 5, 1000),
            *(
                e.ModuleTime(MATMUL, n + 1, 3 * 10**6, 0, 0, 2 * 10**6, 1, 9, 800, 3)
                for n in range(4)
            ),
        ]
        yield Batch.of(0, START + index * TICK, events)
