"""One file an engine: each recognises its engine in a process and produces a hook plan."""

from liveprof.engines.adapter import Probe
from liveprof.engines.ctranslate2 import CTranslate2Probe
from liveprof.engines.mindspore import MindSporeProbe
from liveprof.engines.nvtx import NvtxProbe
from liveprof.engines.onnxruntime import OnnxRuntimeProbe
from liveprof.engines.pytorch import PyTorchProbe

PROBES: tuple[type[Probe], ...] = (
    PyTorchProbe,
    CTranslate2Probe,
    OnnxRuntimeProbe,
    MindSporeProbe,
    NvtxProbe,
)
