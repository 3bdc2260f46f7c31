"""Follows each tensor that a stream lists or samples, from its birth to its free."""

from collections.abc import Iterator
from typing import NamedTuple

from liveprof.analysis.model.names import Names
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import MemoryLevel, Parameter, Tensor, TensorFreed


class Lifetime(NamedTuple):
    tensor: Tensor
    born: int
    freed: int | None  # None if no free was seen.
    is_exact: bool = False  # Otherwise, `freed` is the tick that reported it.


class Lifetimes:
    """Of one source."""

    def __init__(self) -> None:
        self.names = Names()
        self._live: dict[int, Lifetime] = {}
        self._parameters: dict[tuple[str, int, int], str] = {}

    def add(self, batch: Batch) -> Iterator[Lifetime]:
        """Yields the tensors whose lives end with this batch."""
        self.names.add(batch)
        if Parameter in batch:
            self._parameters = {(p.device, p.address, p.bytes): p.name for p in batch[Parameter]}
        if batch.keyframe and MemoryLevel in batch:
            # They were freed in ticks that are missing, or the hooks came off.
            unlisted = self._live.keys() - {tensor.id for tensor in batch[Tensor]}
            yield from (self._live.pop(serial) for serial in sorted(unlisted))
        for tensor in sorted(batch[Tensor], key=lambda tensor: tensor.lifetime is not None):
            born = batch.time - tensor.age
            if tensor.lifetime is None:
                self._live[tensor.id] = Lifetime(tensor, born, None)
            else:
                self._live.pop(tensor.id, None)
                yield Lifetime(tensor, born, born + tensor.lifetime, is_exact=True)
        for event in batch[TensorFreed]:
            if lifetime := self._live.pop(event.id, None):
                yield lifetime._replace(freed=max(batch.time, lifetime.born))

    def still_live(self) -> Iterator[Lifetime]:
        for lifetime in self._live.values():
            tensor = lifetime.tensor
            name = self._parameters.get((tensor.device, tensor.address, tensor.bytes))
            yield lifetime._replace(tensor=tensor._replace(name=name or tensor.name))
