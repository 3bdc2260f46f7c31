"""Writes the path to a node as the user would, such as `ev.all_logits` or `train() → losses`."""

from collections.abc import Mapping
from typing import NamedTuple

from liveprof.cpython import variables
from liveprof.cpython.heap import WORD
from liveprof.protocol.events import memory as m
from liveprof.walker.classes import Classes
from liveprof.walker.library import Link
from liveprof.walker.roots import Namespace, Root
from liveprof.walker.tree import Node

MAX_NAME = 64
# `nn.Module` shows the items of these dicts as its own attributes.
MODULE_MEMBERS = ("_modules", "_parameters", "_buffers")
_HIDDEN = "…"
_GROUPS = {
    Root.LIBRARY_FRAMES: "(variables of libraries)",
    Root.LIBRARIES: "(imported modules)",
    Root.STRAY_TENSORS: m.NO_VARIABLE,
}


class Path(NamedTuple):
    text: str
    file: str  # Where its first variable is defined.
    names: tuple[str, ...] = ()  # Its variable, and its attributes.

    def then(self, text: str, name: str | None = None) -> "Path":
        return Path(self.text + text, self.file, (*self.names, name) if name else self.names)


class Paths:
    """Its methods raise UnreadableError if an object has gone since the walk."""

    def __init__(self, classes: Classes, namespaces: Mapping[int, Namespace]) -> None:
        self._heap, self._classes, self._namespaces = classes.heap, classes, namespaces

    def of(self, node: Node) -> Path:
        parent = node.parent
        if node.link is Link.ROOT or not parent:
            return self._of_root(node)
        if variable := self.variable(node):
            return variable
        if node.link is Link.KEY and self.attribute(parent) in MODULE_MEMBERS and parent.parent:
            name = (self._heap.string(node.label) or _HIDDEN)[:MAX_NAME]
            step = f"[{name}]" if name.isdigit() else f".{name if name.isidentifier() else _HIDDEN}"
            return self.of(parent.parent).then(step, name)
        path = self.of(parent)
        if node.link is Link.KEY:
            return path.then(f"[{self._key(node.label)}]")
        if node.link is Link.INDEX:
            return path.then(f"[{node.label}]")
        attribute = self.attribute(node)
        return path.then(f".{attribute}", attribute) if attribute else path

    def attribute(self, node: Node) -> str | None:
        """The name by which its parent has it, if that is an attribute that a program can see."""
        if node.link is Link.ATTRIBUTE:
            return self._name(node.label)
        if node.link is not Link.FIELD or not node.parent:
            return None
        holder, layout = node.parent.object, self._heap.layout
        if self._classes.names(holder)[0] == "function":
            fields = {
                layout.function_defaults: "__defaults__",
                layout.function_closure: "__closure__",
            }
            return fields.get(node.label)
        return self._classes.slot_at(holder, node.label)

    def variable(self, node: Node) -> Path | None:
        """A path begins anew at each global, each local, and each variable of a closure."""
        parent, heap = node.parent, self._heap
        if not parent:
            return None
        if node.link is Link.ATTRIBUTE and parent.link is Link.ROOT:
            module, name = self._namespaces[parent.object], self._name(node.label)
            prefix = "" if module.name == "__main__" else f"{module.name}."
            return Path(prefix + name, module.file, (name,))
        if node.link is Link.LOCAL:
            return self._local(self._code_of(parent), node.label)
        if node.link is Link.INDEX and parent.parent and self.attribute(parent) == "__closure__":
            code = heap.number(parent.parent.object + heap.layout.function_code)
            return self._local(code, node.label - heap.field(parent.object, 0))
        return None

    def _of_root(self, node: Node) -> Path:
        if node.label == Root.GLOBALS:
            module = self._namespaces[node.object]
            return Path(f"(globals of {module.name})", module.file)
        if node.label == Root.FRAME:
            return Path(f"{variables.function_name(self._heap, node.object)}()", "")
        return Path(_GROUPS[Root(node.label)], "")

    def _local(self, code: int, position: int) -> Path | None:
        """A negative position counts from the end. Past the variables lie nameless operands."""
        heap = self._heap
        names = variables.names_in(heap, code)
        if not -len(names) <= position < len(names):
            return None
        name, function = names[position][:MAX_NAME], variables.function_name(heap, code)
        return Path(f"{function}() → {name}", variables.file_name(heap, code), (name,))

    def _code_of(self, holder: Node) -> int:
        heap, layout, frame = self._heap, self._heap.layout, holder.object
        if holder.link is Link.ROOT:
            return holder.object
        if layout.generator_frame and heap.type_name(frame) == "frame":
            frame = heap.number(frame + layout.frame_object_frame)
        else:
            frame += layout.generator_frame
        return heap.number(frame + layout.frame_code) & -WORD

    def _name(self, string: int) -> str:
        """Text is only shown if it can be a name in the program. Data could be a secret."""
        text = self._heap.string(string)
        is_name = text and text.isidentifier() and self._heap.is_interned(string)
        return text[:MAX_NAME] if text and is_name else _HIDDEN

    def _key(self, key: int) -> str:
        return name if (name := self._name(key)) == _HIDDEN else repr(name)
