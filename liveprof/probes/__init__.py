"""One file an engine: each recognises its engine in a process and produces a hook plan."""

from liveprof.probes.ctranslate2 import CTranslate2Probe
from liveprof.probes.mindspore import MindSporeProbe
from liveprof.probes.nvtx import NvtxProbe
from liveprof.probes.onnxruntime import OnnxRuntimeProbe
from liveprof.probes.probe import Probe
from liveprof.probes.pytorch import PyTorchProbe

PROBES: tuple[type[Probe], ...] = (
    PyTorchProbe,
    CTranslate2Probe,
    OnnxRuntimeProbe,
    MindSporeProbe,
    NvtxProbe,
)
