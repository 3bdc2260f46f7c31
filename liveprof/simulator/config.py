"""The NPU's hardware, from one of ONNXim's JSON configurations."""

import difflib
import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple, get_args

from liveprof.errors import LiveprofError
from liveprof.simulator.model import Pass
from liveprof.text import decoding

MAX_FILE_SIZE = 1 << 20
FIELDS_NAMED = 24

# Ramulator is not run. These constants approximate it, in DRAM clocks.
_ACCESS_CLOCKS = 44
_MIN_CLOCKS_PER_REQUEST = 1.5  # Row misses and refresh keep a channel below its peak.
_DDR_CLOCKS_PER_REQUEST = 4  # A burst of eight transfers, two a clock.

_TPUV4 = {
    "num_cores": 4,
    "core_freq": 1000,
    "core_width": 128,
    "core_height": 128,
    "spad_size": 32768,
    "accum_spad_size": 4096,
    "vector_process_bit": 65536,
    "dram_freq": 1200,
    "dram_channels": 16,
    "precision": 2,
}


class Core(NamedTuple):
    height: int
    width: int
    scratchpad_bytes: int
    accumulator_bytes: int
    vector_bits: int
    latencies: dict[str, int]


class Dram(NamedTuple):
    """Times are in the cores' cycles."""

    channels: int
    request_bytes: int
    cycles_per_request: float
    latency: int


class Config(NamedTuple):
    cores: int
    core: Core
    dram: Dram
    element_bytes: int
    megahertz: int


def load(path: Path | None, notices: list[str] | None = None) -> Config:
    """The fields that have no effect are named in `notices`."""
    top = _Fields(_TPUV4, "the default") if path is None else _Fields(_parsed(path), str(path))
    cores, megahertz = top.number("num_cores", 256), top.number("core_freq", 100_000)
    config = Config(
        cores, _only_core(top, cores), _dram(top, megahertz), top.number("precision", 8), megahertz
    )
    if path and notices is not None and (unused := list(dict.fromkeys(top.unused()))):
        names = ", ".join(unused[:FIELDS_NAMED]) + ", …" * (len(unused) > FIELDS_NAMED)
        notices.append(f"These fields of {path.name} have no effect here: {names}.")
    return config


class _Fields:
    def __init__(self, values: dict[str, Any], file: str, prefix: str = "") -> None:
        self.values, self._file, self._prefix = values, file, prefix
        self._asked: set[str] = set()
        self._sections: list[_Fields] = []

    def value(self, name: str, default: object = None) -> Any:
        self._asked.add(name)
        return self.values.get(name, default)

    def number(self, name: str, most: int, default: int | None = None, least: int = 1) -> int:
        value = self.value(name, default)
        if type(value) not in (int, float) or not least <= value <= most or value % 1:
            raise self.refusal(name, f"a whole number from {least} to {most:,}")
        return int(value)

    def choice(self, name: str, *choices: str) -> str:
        if (value := str(self.value(name, choices[0])).strip().lower()) not in choices:
            raise self.refusal(name, " or ".join(f'"{choice}"' for choice in choices))
        return value

    def section(self, name: str) -> "_Fields":
        if not isinstance(values := self.value(name), dict):
            raise self.refusal(name, "an object")
        self._sections.append(_Fields(values, self._file, f"{self._prefix}{name}."))
        return self._sections[-1]

    def unused(self) -> Iterator[str]:
        """Yields each unused field, with a missing field that it may be a misspelling of."""
        absent = sorted(self._asked - self.values.keys())
        for name in (each[:40] for each in self.values if each not in self._asked):
            close = difflib.get_close_matches(name, absent, 1, cutoff=0.85)
            yield f"{name} (is it {close[0]}?)" if close else name
        for section in self._sections:
            yield from section.unused()

    def refusal(self, name: str, wanted: str) -> LiveprofError:
        found = "missing"
        if name in self.values:
            value = self.values[name]
            found = "not usable" if isinstance(value, dict | list) else json.dumps(value)[:40]
        return LiveprofError(f"In {self._file}, {self._prefix}{name} is {found}. Make it {wanted}.")


def _parsed(path: Path) -> dict[str, Any]:
    advice = "Give one of ONNXim's JSON configurations."
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_SIZE + 1)
    except OSError as error:
        raise LiveprofError(f"Cannot read {path}: {error.strerror or error}.") from None
    if len(content) > MAX_FILE_SIZE:
        raise LiveprofError(f"{path} is over 1 MiB. {advice}")
    try:
        values = json.loads(decoding.text_of(content), object_pairs_hook=partial(_object, path))
    except (ValueError, RecursionError) as error:
        raise LiveprofError(f"{path} is not JSON: {error}. {advice}") from None
    if not isinstance(values, dict):
        raise LiveprofError(f"{path} holds no JSON object. {advice}")
    return values


def _object(path: Path, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Builds a JSON object with its keys in lower case, and refuses conflicting duplicates."""
    values: dict[str, Any] = {}
    for name, value in pairs:
        if (key := name.strip().lower()) in values and values[key] != value:
            raise LiveprofError(f"In {path}, {name[:40]!r} is given twice. Remove one.")
        values[key] = value
    return values


def _only_core(top: _Fields, count: int) -> Core:
    # Older configurations describe the core once, at the top.
    if "core_config" not in top.values and "core_width" in top.values:
        return _core(top)
    cores = top.section("core_config")
    first = _core(cores.section("core_0"))
    for name in (f"core_{number}" for number in range(1, count)):
        if _core(cores.section(name)) != first:
            raise cores.refusal(name, "the same as core_0, since all cores must be alike")
    return first


def _core(fields: _Fields) -> Core:
    fields.choice("core_type", "systolic_ws")
    return Core(
        fields.number("core_height", 4096),
        fields.number("core_width", 4096),
        fields.number("spad_size", 1 << 24) << 10,
        fields.number("accum_spad_size", 1 << 24) << 10,
        fields.number("vector_process_bit", 1 << 24),
        {
            name: fields.number(f"{name}_latency", 10_000, default=1, least=0)
            for name in (*get_args(Pass), "add_tree")
        },
    )


def _dram(top: _Fields, core_megahertz: int) -> Dram:
    clocks: float
    if top.choice("dram_type", "ramulator2", "ramulator", "simple") == "simple":
        clocks, latency = 1, top.number("dram_latency", 100_000, least=0)
    else:
        if not isinstance(standard := top.value("dram_config_path", ""), str):
            raise top.refusal("dram_config_path", "a file's name")
        burst = _DDR_CLOCKS_PER_REQUEST if "DDR" in PureWindowsPath(standard).name.upper() else 1
        clocks = max(top.number("dram_nbl", 1024, default=burst), _MIN_CLOCKS_PER_REQUEST)
        latency = _ACCESS_CLOCKS
    cycles_per_clock = core_megahertz / top.number("dram_freq", 100_000)
    return Dram(
        top.number("dram_channels", 256),
        top.number("dram_req_size", 4096, default=32),
        clocks * cycles_per_clock,
        round(latency * cycles_per_clock),
    )
