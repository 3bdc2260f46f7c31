"""The tabs, in their order. To add one, subclass `Tab` and list it here."""

from liveprof.tui.tabs.findings import FindingsTab
from liveprof.tui.tabs.flame.tab import FlameTab
from liveprof.tui.tabs.gpu.tab import GpuTab
from liveprof.tui.tabs.host import HostTab
from liveprof.tui.tabs.memory.tab import MemoryTab
from liveprof.tui.tabs.model import ModelTab
from liveprof.tui.tabs.ops.tab import OpsTab
from liveprof.tui.tabs.output import OutputTab
from liveprof.tui.tabs.overview.tab import OverviewTab
from liveprof.tui.tabs.simulation.tab import CoresTab, DramTab, DramTensorsTab, LayersTab
from liveprof.tui.tabs.spans.tab import SpansTab
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.tabs.tensors.tab import TensorsTab
from liveprof.tui.tabs.threads.tab import ThreadsTab
from liveprof.tui.tabs.timeline.tab import TimelineTab
from liveprof.tui.tabs.workers import WorkersTab

# Tabs that can turn up during a run come last, so that no tab's number ever changes.
PROCESS_TABS: tuple[type[Tab], ...] = (
    OverviewTab,
    OpsTab,
    ThreadsTab,
    TensorsTab,
    TimelineTab,
    FindingsTab,
    HostTab,
    FlameTab,
    OutputTab,
    ModelTab,
    MemoryTab,
    WorkersTab,
    GpuTab,
    SpansTab,
)
SIMULATION_TABS: tuple[type[Tab], ...] = (
    DramTab,
    LayersTab,
    CoresTab,
    DramTensorsTab,
    HostTab,
    OutputTab,
)
ALL_TABS = tuple(dict.fromkeys(PROCESS_TABS + SIMULATION_TABS))
