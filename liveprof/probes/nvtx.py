"""NVTX ranges. They reach a shim that was named at launch, and otherwise go through Python."""

import os
import re

from liveprof.probes.probe import Probe
from liveprof.protocol.events import Engine, Event, Notice
from liveprof.protocol.guest import Guest, ask
from liveprof.protocol.plan import HookPlan

_LATE = (
    "Of its NVTX ranges, only `with nvtx.annotate` is shown. For decorated functions, push_range, "
    "torch.cuda.nvtx and native code, start it with `liveprof run`."
)


class NvtxProbe(Probe):
    title = "NVTX"
    module = "nvtx"
    library = re.compile(r"/nvtx/_lib/lib\.[^/]*so$")

    def __init__(self) -> None:
        self._viewer = os.urandom(8).hex()
        self._is_late: bool | None = None

    def plan(self) -> HookPlan:
        return HookPlan()

    def events(self) -> list[Event]:
        return [Engine("nvtx", None), *([Notice("nvtx late", _LATE)] if self._is_late else [])]

    def learn(self, guest: Guest) -> bool:
        if self._is_late is None:
            guest.undo_with("nvtx_ranges", "disconnect", self._viewer)
            self._is_late = ask(guest, bool | None, "nvtx_ranges", "connect", self._viewer)
        return False

    def hurry(self) -> None:
        self._is_late = None
