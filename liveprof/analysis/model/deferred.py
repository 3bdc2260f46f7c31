from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

ItemT = TypeVar("ItemT")


class Deferred(Sequence[ItemT]):
    """A part of a snapshot that is only worked out if somebody looks, since few parts are shown.

    That may be much later and on another thread, so `make` must get copies of whatever changes.
    """

    __slots__ = ("_arguments", "_is_empty", "_items", "_make")

    def __init__(
        self, make: Callable[..., Iterable[ItemT]], *arguments: object, is_empty: bool | None = None
    ) -> None:
        """With `is_empty`, a test of its truth need not work it out."""
        self._make, self._arguments, self._is_empty = make, arguments, is_empty
        self._items: tuple[ItemT, ...] | None = None

    @property
    def items(self) -> tuple[ItemT, ...]:
        if self._items is None:
            self._items = tuple(self._make(*self._arguments))
        return self._items

    def __getitem__(self, index: Any) -> Any:
        return self.items[index]

    def __bool__(self) -> bool:
        return bool(self.items) if self._is_empty is None else not self._is_empty

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[ItemT]:
        return iter(self.items)

    def __eq__(self, other: object) -> bool:
        return self.items == (other.items if isinstance(other, Deferred) else other)

    def __hash__(self) -> int:
        return hash(self.items)

    def __repr__(self) -> str:
        return repr(self.items)
