"""Shows a Python simulator's layers, cores and DRAM traffic in liveprof, as `liveprof_sim.h` does.

The calls do nothing unless LIVEPROF_SIM names liveprof's library, as `liveprof run` has it.
"""

from liveprof.shim.simulation import load as _load

__all__ = ["begin_layer", "core_busy", "end_layer", "pop", "push", "release", "tensor"]

_BY_ADDRESS = 2**64 - 1
_calls = _load()


def tensor(cycle: int, id: int, name: str, address: int, size: int) -> None:
    """A tensor takes these addresses until it is released, or its id is declared again."""
    if _calls:
        _calls.tensor(cycle, id, name.encode(errors="replace"), address, size)


def release(cycle: int, id: int) -> None:
    if _calls:
        _calls.release(cycle, id)


def push(
    cycle: int,
    address: int,
    size: int,
    is_write: bool,
    core: int = 0,
    channel: int = 0,
    *,
    tensor: int | None = None,
) -> None:
    """A request enters DRAM. It counts for the tensor with this id, or else that at its address."""
    if _calls:
        chosen = _BY_ADDRESS if tensor is None else tensor
        _calls.push(cycle, chosen, address, size, bool(is_write), core, channel)


def pop(cycle: int, address: int, is_write: bool) -> None:
    """The response leaves DRAM: that to the oldest such request in flight, whose tensor it has."""
    if _calls:
        _calls.pop(cycle, address, bool(is_write))


def begin_layer(cycle: int, name: str) -> None:
    if _calls:
        _calls.begin_layer(cycle, name.encode(errors="replace"))


def end_layer(cycle: int, name: str) -> None:
    if _calls:
        _calls.end_layer(cycle, name.encode(errors="replace"))


def core_busy(cycle: int, core: int, cycles: int) -> None:
    """The core has been busy for this many cycles, up to now."""
    if _calls:
        _calls.core_busy(cycle, core, cycles)
