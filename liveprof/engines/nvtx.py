"""The `nvtx` package. Only `--nvtx` turns it on, because it behaves differently when it is on."""

import re

from liveprof.engines.adapter import EngineAdapter
from liveprof.protocol.events.core import Engine
from liveprof.protocol.plan import HookPlan, TimedFunction
from liveprof.protocol.schema import Event

# The package looks for a profiler only once. If it found none, a range runs only these 2 methods.
ANNOTATIONS = (
    TimedFunction("nvtx.nvtx:annotate.__exit__", "range end", ("self",)),
    TimedFunction("nvtx.nvtx:annotate.__enter__", "range start", ("self",)),
)
IS_OFF = "The ranges of the `nvtx` package are not shown. Add --nvtx."
IS_LATE = (
    "Of the NVTX ranges, only `with nvtx.annotate` is shown. For decorated functions, push_range, "
    "torch.cuda.nvtx and native code, start the program with `liveprof run --nvtx`."
)


class NvtxAdapter(EngineAdapter):
    name = "nvtx"
    module = "nvtx"
    library = re.compile(r"/nvtx/_lib/lib\.[^/]*so$")

    def plan(self) -> HookPlan:
        return HookPlan()

    def events(self) -> list[Event]:
        return [Engine(self.name, None)]
