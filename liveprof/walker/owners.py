"""Divides the tree of a walk among owners, at the level at which the user thinks of them.

Each variable is an owner, and so is each attribute of an instance. A container is one owner with
all its items, and a model with all its layers. But a large container within either stands alone.
"""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from liveprof.cpython.heap import UnreadableError
from liveprof.protocol.events import memory as m
from liveprof.walker import containers
from liveprof.walker.classes import Classes
from liveprof.walker.library import Backing, Link
from liveprof.walker.paths import MODULE_MEMBERS, Path, Paths
from liveprof.walker.roots import LEAST_OF_USER, Namespace
from liveprof.walker.tree import Charge, Node

MAX_PATH = 200
_TORCH_MODULE = "torch.nn.modules.module.Module"


class FoundOwner(NamedTuple):
    owner: m.Owner
    path: Path


class Owners:
    def __init__(self, classes: Classes, namespaces: Mapping[int, Namespace]) -> None:
        self._classes = classes
        self._paths = Paths(classes, namespaces)
        self._users_modules = {each.name for each in namespaces.values() if each.is_users}

    def find(self, roots: list[Node]) -> list[FoundOwner]:
        """Owners with the same path are one, as when several threads run the same function."""
        members: dict[Node, list[Node]] = defaultdict(list)
        for root in roots:
            self._divide(root, root, members, is_in_sum=False)
        found: dict[tuple[str, str], FoundOwner] = {}
        for head, nodes in members.items():
            with contextlib.suppress(UnreadableError):
                for each in self._describe(head, nodes):
                    known = found.get(key := (each.owner.device, each.owner.path))
                    found[key] = (
                        each._replace(owner=_sum(known.owner, each.owner)) if known else each
                    )
        return sorted(found.values(), key=lambda each: -each.owner.bytes)

    def _divide(
        self, node: Node, head: Node, members: dict[Node, list[Node]], *, is_in_sum: bool
    ) -> None:
        """`head` is the nearest owner above the node, or the node itself."""
        members[head].append(node)
        for child in node.children:
            try:
                if self._paths.variable(child):
                    self._divide(child, child, members, is_in_sum=False)
                elif self._is_hidden(node, child):
                    self._divide_among_variables(child, head, members)
                else:
                    in_sum = is_in_sum or self._sums_its_parts(node)
                    is_apart = (
                        self._is_large_container(child) if in_sum else child.link is not Link.ROOT
                    )
                    self._divide(child, child if is_apart else head, members, is_in_sum=in_sum)
            except UnreadableError:
                members[head] += child.with_descendants()

    def _divide_among_variables(
        self, node: Node, head: Node, members: dict[Node, list[Node]]
    ) -> None:
        """All goes to `head`, except for what coroutines and closures further down keep."""
        members[head].append(node)
        for child in node.children:
            with contextlib.suppress(UnreadableError):
                if self._paths.variable(child):
                    self._divide(child, child, members, is_in_sum=False)
                    continue
            self._divide_among_variables(child, head, members)

    def _is_hidden(self, holder: Node, child: Node) -> bool:
        """The items of a large container, and the private parts of a library's object."""
        if holder.link is Link.ROOT:
            return False
        if self._is_large_container(holder):
            return True
        name = self._paths.attribute(child) or ""
        is_private = name.startswith("_") and not name.endswith("__") and name not in MODULE_MEMBERS
        module = self._classes.module(holder.object)
        return is_private and bool(module) and module not in self._users_modules

    def _sums_its_parts(self, node: Node) -> bool:
        if node.link is Link.ROOT:
            return False
        is_model = _TORCH_MODULE in self._classes.names(node.object)
        return is_model or containers.length(self._classes, node.object) is not None

    def _is_large_container(self, node: Node) -> bool:
        is_large = (containers.length(self._classes, node.object) or 0) > m.FEW_ITEMS
        return is_large and self._paths.attribute(node) not in (*MODULE_MEMBERS, "__closure__")

    def _describe(self, head: Node, nodes: list[Node]) -> Iterator[FoundOwner]:
        by_device: dict[str, list[Charge]] = defaultdict(list)
        for charge in (each for node in nodes for each in node.charges):
            by_device[charge.device].append(charge)
        for device, charges in by_device.items():
            sizes: Counter[str] = Counter()
            for charge in charges:
                sizes[charge.kind] += charge.size
            if sizes.total() < LEAST_OF_USER:
                continue
            path, (kind, count, bound) = self._paths.of(head), self._about(head)
            # Shared memory is taken even where this process has never touched it.
            shared = sum(each.size for each in charges if each.backing is Backing.SHARED)
            owner = m.Owner(
                device=device,
                path=path.text if len(path.text) <= MAX_PATH else f"…{path.text[-MAX_PATH:]}",
                bytes=shared + sum(e.resident for e in charges if e.backing is not Backing.SHARED),
                size=sizes.total(),
                items=count,
                bound=bound,
                type=kind,
                kind=sizes.most_common(1)[0][0],
                shared=shared,
                graph_nodes=sum(each.graph_nodes for each in nodes),
            )
            yield FoundOwner(owner, path)

    def _about(self, node: Node) -> tuple[str, int, int | None]:
        """The name of its type, its number of items, and their bound."""
        if node.link is Link.ROOT or not node.parent:
            return "", 1, None
        classes = self._classes
        name = classes.names(node.object)[0].rpartition(".")[2]
        if (length := containers.length(classes, node.object)) is None:
            return name, 1, None
        is_attribute = node.link is Link.ATTRIBUTE and node.parent.link is not Link.ROOT
        holder = node.parent.object if is_attribute else 0
        return name, max(length, 0), containers.bound(classes, node.object, holder)


def _sum(one: m.Owner, other: m.Owner) -> m.Owner:
    larger = max(one, other, key=lambda each: each.size)
    return larger._replace(
        bytes=one.bytes + other.bytes,
        size=one.size + other.size,
        items=one.items + other.items if one.type == other.type else larger.items,
        bound=one.bound and other.bound and one.bound + other.bound,
        shared=one.shared + other.shared,
        graph_nodes=one.graph_nodes + other.graph_nodes,
    )
