"""Stack samples for the process of `scene.py`. After 10 seconds, its tokenizing gets slower."""

from liveprof.protocol.batch import Batch
from liveprof.protocol.events import stacks as s
from tests.support.made_up import scene

SECOND = 10**9
TORCH = "/srv/venv/lib/python3.12/site-packages/torch/nn/modules"
_FRAMES = [
    ("/srv/app/serve.py", 120, "<module>", "<module>", 1),
    ("/srv/app/serve.py", 88, "handle", "handle", 80),
    ("/srv/app/serve.py", 84, "handle", "handle", 80),
    ("/srv/app/text.py", 12, "tokenize", "tokenize", 10),
    (f"{TORCH}/module.py", 1790, "_call_impl", "Module._call_impl", 1780),
    (f"{TORCH}/linear.py", 134, "forward", "Linear.forward", 130),
    ("/srv/app/data.py", 7, "load", "load", 5),
]
MODULE, CALLS_MODEL, CALLS_TOKENIZE, TOKENIZE, CALL_IMPL, FORWARD, LOAD = range(2, 9)
IN_OP, LOAD_TOKENIZES = 9, 10
DEFINITIONS = [
    *(s.StackFrame(number, *frame) for number, frame in enumerate(_FRAMES, MODULE)),
    *(
        s.StackNode(node, parent, node, 0)
        for node, parent in [
            *((MODULE, s.NO_FRAMES), (CALLS_MODEL, MODULE), (CALLS_TOKENIZE, MODULE)),
            *((TOKENIZE, CALLS_TOKENIZE), (CALL_IMPL, CALLS_MODEL), (FORWARD, CALL_IMPL)),
            (LOAD, s.NO_FRAMES),
        ]
    ),
    s.StackNode(IN_OP, FORWARD, 0, scene.LINEAR),
    s.StackNode(LOAD_TOKENIZES, LOAD, TOKENIZE, 0),
]


def ticks(first, last, source=0):
    for second in range(first, last + 1):
        tokenizing = SECOND // 10 * (1 if second <= 10 else 3)
        events = [
            s.SampleRounds(SECOND, 50, 100, 0, 0, SECOND // 100),
            s.StackTime(4182, TOKENIZE, s.PYTHON, tokenizing),
            s.StackTime(4182, IN_OP, s.NATIVE, SECOND * 9 // 10 - tokenizing),
            s.StackTime(4182, MODULE, s.ASLEEP, SECOND // 10),
            s.StackTime(4200, LOAD_TOKENIZES, s.PYTHON, SECOND // 10),
            s.StackTime(4200, LOAD, s.LOCK_WAIT, SECOND * 9 // 10),
            s.ThreadStack(4182, IN_OP, s.NATIVE, False, 0, False),
        ]
        yield Batch.of(source, scene.START + second * SECOND, events + DEFINITIONS * (second == 1))


def batches(seconds=20, source=0, pid=4182):
    return scene.in_order(scene.batches(2 * seconds, source, pid), ticks(1, seconds, source))
