"""Figures and names as people read them, the same on the screen and in reports."""

import itertools
import math
import os
import re
from collections.abc import Iterable, Sequence

from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.core import Engine, Shape, SourceLine
from liveprof.protocol.events.gpu import GpuState

UNKNOWN = "–"

_CELL = "Cell In["
_ENGINE_TITLES = {
    "pytorch": "PyTorch",
    "ctranslate2": "CTranslate2",
    "onnxruntime": "ONNX Runtime",
    "mindspore": "MindSpore",
    "inductor": "torch.compile",
    "jax": "JAX",
    "ggml": "ggml",
    "nvtx": "NVTX",
    "onnxim": "ONNXim",
    "scalesim": "SCALE-Sim",
}
_SIGNALS = (
    *("HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE"),
    *("KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM"),
)
_THREAD_STATES = {
    "R": "running",
    "S": "asleep",
    "D": "in I/O",
    "T": "stopped",
    "t": "traced",
    "X": "ended",
    "Z": "ended",
}


def printable(text: str) -> str:
    """Spells out control characters, so that nothing from a target can steer a terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _three_digits(value: float) -> str:
    return f"{value:.{2 if value < 9.995 else 1 if value < 99.95 else 0}f}"


def duration(nanoseconds: float | None) -> str:
    if nanoseconds is None:
        return UNKNOWN
    if nanoseconds < 999.5:
        return f"{nanoseconds:.0f} ns"
    for unit, length, limit in (("µs", 1e3, 999.5), ("ms", 1e6, 999.5), ("s", 1e9, 599.5)):
        if nanoseconds / length < limit:
            return f"{_three_digits(nanoseconds / length)} {unit}"
    minutes = nanoseconds / SECOND / 60
    if minutes >= 72 * 60:
        return f"{minutes / 60 / 24:,.0f} days"
    return f"{minutes:.0f} min" if minutes < 180 else f"{_three_digits(minutes / 60)} h"


def time_on(clock: str, time: float | None) -> str:
    if clock == "ns" or time is None:
        return duration(time)
    return counted(round(time), "cycle" if clock == "cycles" else "request")


def address(value: int | None) -> str:
    return UNKNOWN if value is None else f"{value:#x}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(names: Iterable[str], most: int = 8) -> str:
    """Words from a user's file, for a message about them."""
    first = [repr(name[:60]) for name in itertools.islice(names, most + 1)]
    return ", ".join(first[:most]) + ", …" * (len(first) > most)


def exactly(count: int | None) -> str:
    return UNKNOWN if count is None else f"{count:,}"


def size(count: float | None) -> str:
    if count is None:
        return UNKNOWN
    if count < 999.5:
        return f"{count:.0f} B"
    for unit in ("KiB", "MiB", "GiB", "TiB"):
        count /= 1024
        if count < 999.5:
            return f"{_three_digits(count)} {unit}"
    return f"{_three_digits(count / 1024)} PiB"


def size_rate(per_second: float | None) -> str:
    return UNKNOWN if per_second is None else f"{size(per_second)}/s"


def growth(per_second: float | None) -> str:
    if per_second is None:
        return ""
    if abs(per_second) < 1:
        return "steady"
    return f"{'▲' if per_second > 0 else '▼'} {size_rate(abs(per_second))}"


def number(value: float | None) -> str:
    """At most seven characters."""
    if value is None:
        return UNKNOWN
    if isinstance(value, float) and 0 < value < 9.95:
        return f"{value:.1f}" if value >= 0.05 else "<0.1"
    if value < 999_999.5:
        return f"{value:,.0f}"
    for unit in "MGT":
        value /= 1e6 if unit == "M" else 1e3
        if value < 999.5:
            return f"{_three_digits(value)}{unit}"
    return f"{value * 1e12:.1e}"


def flop_rate(per_second: float | None) -> str:
    if per_second is None:
        return UNKNOWN
    power = max(min(int(math.log10(max(per_second, 1) * 1.0005)) // 3, 5), 2)
    return f"{_three_digits(per_second / 1000**power)} {'MGTP'[power - 2]}FLOP/s"


def percent(fraction: float | None) -> str:
    if fraction is None:
        return UNKNOWN
    if 0 < fraction < 0.0005:
        return "<0.1%"
    return f"{fraction:.1%}" if 0 < fraction < 0.0995 else f"{fraction:.0%}"


def shape(dimensions: Shape | None, is_inferred: bool = False) -> str:
    if dimensions is None:
        return UNKNOWN
    return f"{'~' if is_inferred else ''}[{','.join(map(str, dimensions))}]"


def inputs(tensors: tuple[tuple[str | None, Shape | None], ...]) -> str:
    """A dtype is named where it differs from the one before."""
    described, previous = [], None
    for dtype, dimensions in tensors:
        described.append(f"{dtype if dtype and dtype != previous else ''}{shape(dimensions)}")
        previous = dtype
    return " ".join(described)


def cell(number: int) -> str:
    """As IPython names a notebook's cell. It stands in the place of a file's name."""
    return f"{_CELL}{number}]"


def kernel_of_notebook(path: str, age: int) -> str:
    """Such as "train.ipynb in vision/, 3 h old"."""
    folder, name = os.path.split(path)
    return f"{name or 'a notebook'} in {os.path.basename(folder)}/, {_age(age)} old"


def _age(nanoseconds: int) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if (count := nanoseconds // SECOND // length) >= 2:
            return f"{count} {unit}"
    return f"{max(nanoseconds, 0) // SECOND} s"


def short_path(file: str) -> str:
    folder, name = os.path.split(file)
    return os.path.join(os.path.basename(folder), name) if name == "__init__.py" else name


def location(file: str, number: int, *, has_folder: bool = False) -> str:
    if file.startswith(_CELL):
        return f"{file}, line {number}"
    if not file:
        return "native code"
    return (file if has_folder else short_path(file)) + f":{number}" * bool(number)


def line(place: SourceLine | None) -> str:
    return location(place.file, place.number) if place else UNKNOWN


def line_beneath(place: SourceLine | None) -> str | None:
    """The library's line that a line of the user's has called."""
    if not (place and place.library_file):
        return None
    return f"{place.library_function} ({location(place.library_file, place.library_number)})"


def place(where: SourceLine | None, *, with_library: bool = True) -> str:
    """Such as "clean (text.py:8) → match (re/__init__.py:166)"."""
    if not where:
        return "native code"
    own = line(where) if where.function == "<module>" else f"{where.function} ({line(where)})"
    beneath = with_library and line_beneath(where)
    return f"{own} → {beneath}" if beneath else own


def ranks(numbers: Iterable[int]) -> str:
    """Such as "rank 3", or "ranks 0-7, 9 and 12"."""
    ordered, parts = sorted(numbers), []
    for _, pairs in itertools.groupby(enumerate(ordered), lambda pair: pair[1] - pair[0]):
        run = [str(number) for _, number in pairs]
        parts += [f"{run[0]}-{run[-1]}"] if len(run) > 2 else run
    return f"rank{'s' * (len(ordered) > 1)} {listed(parts)}"


def listed(words: Sequence[str], most: int = 8) -> str:
    shown = [*words[: most - 1], f"{len(words) - most + 1} more"] if len(words) > most else words
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def kernel(name: str) -> str:
    """A C++ name cut down to the function, and the functor that says what it does."""
    outline = name.replace("(anonymous namespace)::", "").removeprefix("void ")
    if name.startswith("Mem") or not (found := re.match(r"(?:\w+::)*(\w+)(<.*)?", outline)):
        return name
    functor = re.search(r"\b(\w*(?:Functor|_kernel|Kernel|Ops|cutlass_)\w*)", found[2] or "")
    return f"{found[1]}<{functor[1]}>" if functor else found[1]


def signal_name(number: int) -> str:
    """The number is Linux's, wherever a recording is read."""
    return f"SIG{_SIGNALS[number - 1]}" if 0 < number <= len(_SIGNALS) else f"signal {number}"


def thread_state(letter: str) -> str:
    return _THREAD_STATES.get(letter, UNKNOWN)


def engine(known: Engine) -> str:
    return f"{_ENGINE_TITLES.get(known.name, known.name)} {known.version or ''}".strip()


def op_of_engine(name: str, engine: str | None) -> str:
    return f"{name} ({_ENGINE_TITLES.get(engine, engine)})" if engine else name


def in_unit(value: float | None, unit: str) -> str:
    return UNKNOWN if value is None else f"{value:,.0f} {unit}"


def uuid_digits(state: GpuState) -> str:
    """As CUDA gives them, without NVML's prefix and dashes."""
    return state.uuid.partition("-")[2].replace("-", "").lower()


def throttles(state: GpuState) -> str:
    return UNKNOWN if state.throttles is None else ", ".join(state.throttles) or "no"


def site(op: str | None, place: SourceLine | None) -> str:
    return (op or "code outside any op") + (f" at {line(place)}" if place else "")
