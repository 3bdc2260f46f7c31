"""One adapter an engine. Each recognises its engine in a process, and produces a hook plan."""

from pkgutil import resolve_name

from liveprof.engines.adapter import EngineAdapter

ADAPTERS: tuple[type[EngineAdapter], ...] = (
    resolve_name("liveprof.engines.pytorch:PyTorchAdapter"),
    resolve_name("liveprof.engines.ctranslate2:CTranslate2Adapter"),
    resolve_name("liveprof.engines.onnxruntime:OnnxRuntimeAdapter"),
    resolve_name("liveprof.engines.mindspore:MindSporeAdapter"),
    resolve_name("liveprof.engines.nvtx:NvtxAdapter"),
)
