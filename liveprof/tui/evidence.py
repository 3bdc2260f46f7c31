"""Where on the screens the evidence for each kind of finding is."""

from collections.abc import Sequence
from typing import NamedTuple

from liveprof.analysis.findings.finding import Finding
from liveprof.tui.tabs.findings import FindingsTab
from liveprof.tui.tabs.flame.tab import FlameTab
from liveprof.tui.tabs.gpu.tab import GpuTab
from liveprof.tui.tabs.host import HostTab
from liveprof.tui.tabs.memory.tab import MemoryTab
from liveprof.tui.tabs.model import ModelTab
from liveprof.tui.tabs.spans.tab import SpansTab
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.tabs.tensors.tab import TensorsTab
from liveprof.tui.tabs.threads.tab import ThreadsTab
from liveprof.tui.tabs.workers import WorkersTab


class Evidence(NamedTuple):
    tab: type[Tab]
    hint: str  # What to look for there. With the kind before it, it must fit 80 columns.


_IN_STACKS = Evidence(FlameTab, "the widest blocks take the time.")
_IN_OWNERS = Evidence(MemoryTab, "see which owner grows.")
_IN_TENSORS = Evidence(TensorsTab, "see the tensors by line.")
_IN_LIMITS = Evidence(HostTab, "see the process's limits.")
_IN_CORE_WAITS = Evidence(ThreadsTab, "wait is the time without a core.")
_IN_FINDINGS = Evidence(FindingsTab, "all that is known of it is here.")

# The first one whose tab is on offer counts.
BY_KIND: dict[str, Sequence[Evidence]] = {
    "hang": [Evidence(ThreadsTab, "pick the thread, and press p for its stack.")],
    "shm-full": [Evidence(MemoryTab, "see the kind shared, and its owner.")],
    "leak": [_IN_OWNERS, _IN_TENSORS],
    "host-leak": [_IN_OWNERS, _IN_TENSORS],
    "slowdown": [Evidence(SpansTab, "see the latency over time."), _IN_STACKS],
    "straggler": [Evidence(WorkersTab, "the others wait for the rank that waits least.")],
    "cpu-throttled": [_IN_LIMITS],
    "memory-throttled": [_IN_LIMITS],
    "starvation": [_IN_CORE_WAITS],
    "noisy-neighbor": [_IN_CORE_WAITS],
    "spinning": [Evidence(ThreadsTab, "compare run and spin with the time in ops.")],
    "gpu-throttled": [Evidence(GpuTab, "see its clock, power and temperature.")],
    "gpu-idle": [Evidence(GpuTab, "see how busy it is. Timing its kernels shows why.")],
    "wrong-device": [Evidence(GpuTab, "see which GPUs are in use.")],
    "host-sync": [Evidence(FlameTab, "look for the waits for the GPU.")],
    "fragmentation": [Evidence(TensorsTab, "compare reserved with live.")],
    "gc-pause": [Evidence(ThreadsTab, "see the column gc. Its row's details have the lines.")],
    "gil-contention": [Evidence(ThreadsTab, "see the column gil-wait.")],
    "loop-blocked": [_IN_STACKS],
    "input-bound": [_IN_STACKS],
    "python-bound": [_IN_STACKS],
    "optimizer-bound": [Evidence(ModelTab, "see the row (optimizer)."), _IN_STACKS],
    "recompile": [Evidence(ModelTab, "see the compiles, and their reasons.")],
}


def evidence_for(finding: Finding, offered: Sequence[Tab]) -> Evidence:
    """Once an episode is over, the other tabs show a later time."""
    has_passed = finding.episode and not finding.is_current
    choices = () if has_passed else BY_KIND.get(finding.kind, ())
    kinds = set(map(type, offered))
    return next((each for each in choices if each.tab in kinds), _IN_FINDINGS)
