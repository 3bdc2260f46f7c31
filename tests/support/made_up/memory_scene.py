"""Memory accounts for the process of `scene.py`, in which a list of results grows."""

from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events import memory as m
from tests.support.made_up import scene
from tests.support.made_up.scene import MIB

SECOND = 10**9
INTERVAL_SECONDS = 3
_STEADY = {m.PARAMETERS: 400, m.GRADIENTS: 400, m.OPTIMIZER: 800, m.PYTHON: 150, m.FILES: 90}
_SITES = (("forward", 1, 1, 300 * MIB), ("backward", 0, 1, 90 * MIB))
PEAK = Batch.of(0, scene.START + 5 * SECOND, [m.Peak(m.HOST, 400 * MIB, SECOND, _SITES)])


def owner(path, size, kind=m.ARRAYS, **fields):
    fields = {"items": 100, "bound": None, "type": "list", "shared": 0, "graph_nodes": 0} | fields
    return m.Owner(m.HOST, path, fields.pop("bytes", size), size, kind=kind, **fields)


def measurement(parts, owners, **fields):
    total = sum(parts.values())
    summary = m.MemoryAccount(total, 0, total, None, None, 10**6, True, 10**7, None, False)
    rows = (m.MemoryPart(m.HOST, *each) for each in parts.items())
    return [summary._replace(**fields), *rows, *owners]


def accounts(seconds):
    for second in range(1, seconds + 1, INTERVAL_SECONDS):
        kept = (100 + 40 * second) * MIB
        parts = {kind: size * MIB for kind, size in _STEADY.items()}
        parts |= {m.ARRAYS: kept, m.OTHER: 120 * MIB}
        line = {"file": "/srv/app/serve.py", "line": 91, "function": "handle"}
        owners = [
            owner("serve() → results", kept, items=20 * second, **line),
            owner("opt.state", 800 * MIB, m.OPTIMIZER, type="defaultdict"),
            owner("model", 800 * MIB, m.PARAMETERS, type="GPT", items=1),
            owner("[bold]ring\x1b[2J", MIB, type="deque", bound=500),
        ]
        yield Batch.of(0, scene.START + second * SECOND, measurement(parts, owners))


def batches(seconds=20):
    return scene.in_order(scene.batches(2 * seconds), accounts(seconds), [PEAK])


def killed(seconds=20):
    ended = e.Ended("exit", None, 9, True, 4096 * MIB)
    return [*batches(seconds), Batch.of(0, scene.START + seconds * SECOND, [ended])]
