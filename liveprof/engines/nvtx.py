"""The `nvtx` package. It is only turned on by `--nvtx`, since that changes how it behaves."""

import re

from liveprof.engines.adapter import Probe
from liveprof.protocol.events import Engine
from liveprof.protocol.plan import HookPlan, TimedFunction
from liveprof.protocol.schema import Event

# The package looks for a tool only once. Afterwards, these are all that still runs of a range.
ANNOTATIONS = (
    TimedFunction("nvtx.nvtx:annotate.__exit__", "range end"),
    TimedFunction("nvtx.nvtx:annotate.__enter__", "range start"),
)
IS_OFF = "The ranges of its `nvtx` package are not shown. Add --nvtx."
IS_LATE = (
    "Of its NVTX ranges, only `with nvtx.annotate` is shown. For decorated functions, push_range, "
    "torch.cuda.nvtx and native code, start it with `liveprof run --nvtx`."
)


class NvtxProbe(Probe):
    title = "NVTX"
    module = "nvtx"
    library = re.compile(r"/nvtx/_lib/lib\.[^/]*so$")

    def plan(self) -> HookPlan:
        return HookPlan()

    def events(self) -> list[Event]:
        return [Engine("nvtx", None)]
