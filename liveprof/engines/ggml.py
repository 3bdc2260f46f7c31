"""ggml, and so llama.cpp and whisper.cpp: the nodes of its graphs, tokens and buffers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from liveprof.engines.adapter import NativeAdapter
from liveprof.engines.library import Library
from liveprof.protocol.plan import FunctionHook

# `struct ggml_api` in `shim/src/engines/ggml/api.h` has them in this order.
HELPERS = (
    *("ggml_op_desc", "ggml_get_name", "ggml_backend_name", "ggml_graph_n_nodes"),
    *("ggml_graph_node", "ggml_backend_buffer_get_base", "ggml_backend_buffer_get_size"),
    "ggml_backend_buffer_get_usage",
)
# GGUF files store these codes, so they never change.
_DTYPES_BY_CODE = {
    0: "float32",
    1: "float16",
    2: "q4_0",
    3: "q4_1",
    6: "q5_0",
    7: "q5_1",
    8: "q8_0",
    **dict(enumerate(("q8_1", "q2_K", "q3_K", "q4_K", "q5_K", "q6_K", "q8_K"), 9)),
    **dict(enumerate(("iq2_xxs", "iq2_xs", "iq3_xxs", "iq1_s", "iq4_nl", "iq3_s"), 16)),
    **dict(enumerate(("iq2_s", "iq4_xs", "int8", "int16", "int32", "int64", "float64"), 22)),
    29: "iq1_m",
    30: "bfloat16",
    34: "tq1_0",
    35: "tq2_0",
    39: "mxfp4",
}
DTYPES = tuple(_DTYPES_BY_CODE.get(code, "") for code in range(max(_DTYPES_BY_CODE) + 1))

# Each thread asks this of each node, whether or not a special kernel then takes it.
NODE = "ggml_cpu_extra_compute_forward"
STATIC_MARK = b"GGML_ASSERT"
HOW_TO_BUILD = "Use a build with shared libraries, which is CMake's -DBUILD_SHARED_LIBS=ON."

_SEVERAL_COPIES = "ggml's ops and tokens are not shown: the process has several copies of ggml."
_NO_NODES = (
    "ggml's nodes are not shown: its CPU backend is not loaded, is older than 2025, or was linked "
    "so that its calls cannot be hooked."
)
_FUSED_NODES = re.compile(r"ggml_compute_forward_(\w+)_fused")
_BATCH = re.compile(r"_ZN13llama_context6(de|en)codeERK11llama_batch")


class GgmlAdapter(NativeAdapter):
    name = "ggml"
    module = "llama_cpp"
    library = re.compile(
        r"/lib(ggml-(base|cpu)[^/]*|(llama|whisper|mtmd)(-[0-9a-f]{8})?\.so[^/]*)$"
    )

    def __init__(self) -> None:
        super().__init__()
        self._has_whisper = False
        self._helpers: tuple[int, ...] = ()

    def scan_libraries(self, libraries: Sequence[Library]) -> None:
        own = [each for each in libraries if self.library.search(each.path)]
        has_whisper = any(each.name.startswith("libwhisper") for each in own)
        bases = [each for each in own if all(_helpers_in(each))]
        # Copies number their ops differently, and the loader may mix them.
        helpers = _helpers_in(bases[0]) if len(bases) == 1 else ()
        if (has_whisper, helpers) != (self._has_whisper, self._helpers):
            self._has_whisper, self._helpers, self._hooks = has_whisper, helpers, {}
        self.version, self.notices = None, {}
        if helpers:
            self.version = bases[0].name.partition(".so.")[2] or None
            super().scan_libraries(own)
        if not any(each.reading == "ggml node" for each in self.plan().functions):
            self.notices["nodes"] = _SEVERAL_COPIES if len(bases) > 1 else _NO_NODES

    def hooks_in(self, library: Library, loaded: Sequence[Library]) -> Iterable[FunctionHook]:
        helpers = self._helpers
        label = "whisper" * self._has_whisper
        graph = FunctionHook("CPU graph", merges=True, has_modules=True, reading="ggml graph")
        node = FunctionHook(reading="ggml node", helpers=helpers, dtypes=DTYPES)
        hooks = {
            "ggml_graph_compute": replace(graph, helpers=helpers, label=label),
            "ggml_backend_graph_compute_async": replace(graph, helpers=helpers, argument=1),
            NODE: node,
            "ggml_barrier": FunctionHook(reading="ggml barrier"),
            "ggml_backend_buffer_free": FunctionHook(reading="ggml free"),
        }

        def describe(symbol: str) -> FunctionHook | None:
            if found := _FUSED_NODES.fullmatch(symbol):
                return replace(node, label=found[1].upper()[:24])
            if _BATCH.fullmatch(symbol):
                return FunctionHook(reading="llama batch", argument=1)
            return hooks.get(symbol)

        return library.hooks(describe, loaded)


def _helpers_in(library: Library) -> tuple[int, ...]:
    return tuple(library.definition_of(name) or 0 for name in HELPERS)
