"""One file an engine: each recognises its engine in a process and produces a hook plan."""

from liveprof.probes.probe import Probe
from liveprof.probes.pytorch import PyTorchProbe

PROBES: tuple[type[Probe], ...] = (PyTorchProbe,)
