"""An ONNX node as plain data."""

from math import prod
from typing import Any, NamedTuple

Shape = tuple[int, ...]


class Value(NamedTuple):
    name: str
    shape: Shape

    @property
    def elements(self) -> int:
        return prod(self.shape)


class Node(NamedTuple):
    """An optional input that is left out is None. Outputs that are left out are not listed."""

    name: str
    op: str
    attributes: dict[str, Any]
    inputs: list[Value | None]
    outputs: list[Value]

    def input(self, index: int) -> Value:
        if (value := self.optional(index)) is None:
            raise ValueError(f"it lacks input {index}")
        return value

    def optional(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def given(self, start: int = 0) -> list[Value]:
        return [value for value in self.inputs[start:] if value]
