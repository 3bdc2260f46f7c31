"""Ties a DRAM trace's requests to tensors: those of the table of allocations, and its own."""

from collections import defaultdict
from pathlib import Path

from liveprof.formats.importers.calls.trace import MAX_NAME_LENGTH
from liveprof.formats.importers.simulators import address_map, allocation_table
from liveprof.formats.importers.simulators.address_map import NEVER, AddressMap, Allocation
from liveprof.formats.importers.simulators.address_rows import Row
from liveprof.formats.importers.simulators.allocation_table import MAX_TENSORS
from liveprof.formats.importers.simulators.simulation_counter import SimulationCounter
from liveprof.protocol.events.simulation import UNMAPPED, DramTensor
from liveprof.text import formatting


class DramTensors:
    def __init__(
        self, path: Path | None, counter: SimulationCounter, clock: str, *, is_growing: bool
    ) -> None:
        self._path, self._counter, self._clock, self._is_growing = path, counter, clock, is_growing
        self._allocations: list[Allocation] = []
        self._serials: list[int] = []  # One for each allocation.
        self._indexes: dict[int | str, list[int]] = defaultdict(list)  # By id, and by name.
        # For the tensors that only the trace names.
        self._own_serials: dict[tuple[int | None, str], int] = {}
        self._map = AddressMap([])
        self._is_full = False
        self.notices: list[str] = []
        self.is_stale = False
        if path:
            self._read(path)

    def holds(self, address: int) -> bool:
        return self._map.holds(address)

    def _read(self, path: Path) -> None:
        known, self.is_stale = len(self._allocations), False
        read, notices = allocation_table.read(path, self._clock, is_growing=self._is_growing)
        if len(read) <= known:
            return
        self._allocations, self._map, self.notices = read, AddressMap(read), notices
        for index, each in enumerate(read[known:], known):
            self._indexes[each.id].append(index)
            self._indexes[each.name].append(index)
            declared = each.declared or min(self._counter.cycle, each.released)
            released = None if each.released == NEVER else each.released
            self._serials.append(self._declare(*each[:4], declared, released))
        if overlaps := address_map.overlaps(read):
            rule = "was allocated last" if any(each.declared for each in read) else "starts last"
            self.notices.append(
                f"{path.name} has {formatting.counted(overlaps, 'tensor')} overlapping another. A "
                f"request counts for the one that {rule}. If addresses are used again, add the "
                "columns alloc_cycle and free_cycle."
            )

    def _declare(
        self,
        id: int,
        name: str,
        address: int | None,
        size: int | None,
        declared: int,
        released: int | None,
    ) -> int:
        serial = len(self._serials) + len(self._own_serials) + 1
        self._counter.events.append(
            DramTensor(serial, id, name[:MAX_NAME_LENGTH], address, size, declared, released)
        )
        return serial

    def serial_of(self, row: Row) -> int:
        """A tensor id or name in the row takes precedence over the row's address."""
        index = self._index_of(row)
        if index is None and self.is_stale and self._path:
            self._read(self._path)
            index = self._index_of(row)
        if index is not None:
            return self._serials[index]
        return UNMAPPED if row.tensor_id is None and not row.tensor_name else self._own_serial(row)

    def _index_of(self, row: Row) -> int | None:
        if row.tensor_id is None and not row.tensor_name:
            return self._map.index_at(row.address, row.cycle)
        key = row.tensor_name if row.tensor_id is None else row.tensor_id
        named = self._indexes.get(key, ())
        if len(named) == 1:
            return named[0]
        index = self._map.index_at(row.address, row.cycle)
        if index is not None and (
            key in self._allocations[index][:2] or (row.tensor_id is None and not named)
        ):
            return index
        return named[-1] if named else None

    def _own_serial(self, row: Row) -> int:
        key = (row.tensor_id, row.tensor_name)
        if key not in self._own_serials:
            if len(self._serials) + len(self._own_serials) >= MAX_TENSORS:
                if not self._is_full:
                    self.notices.append(
                        f"The requests of tensors past the first {MAX_TENSORS:,} are unmapped."
                    )
                self._is_full = True
                return UNMAPPED
            id = (
                len(self._serials) + len(self._own_serials)
                if row.tensor_id is None
                else row.tensor_id
            )
            name = row.tensor_name or f"tensor {id}"
            self._own_serials[key] = self._declare(id, name, None, row.tensor_size, row.cycle, None)
        return self._own_serials[key]
