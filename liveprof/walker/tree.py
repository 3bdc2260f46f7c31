"""The result of a walk: a tree of paths, with the bytes that are charged to each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from liveprof.engines.torch.state import device_name
from liveprof.protocol.events import memory as m
from liveprof.walker import library
from liveprof.walker.library import Backing, Link


class Charge(NamedTuple):
    device: str
    kind: str
    backing: Backing
    size: int
    resident: int


@dataclass(eq=False)
class Node:
    object: int
    link: Link
    label: int
    parent: "Node | None"
    objects: int  # These three leave out its children.
    graph_nodes: int
    charges: list[Charge]
    children: list["Node"] = field(default_factory=list)

    def with_descendants(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.with_descendants()


def tree_of(result: library.Result) -> Node:
    """Returns the parent of all roots. Its own charges are those that nobody keeps."""
    nodes: list[Node] = []
    for each in result.nodes[: result.node_count]:
        parent = nodes[each.parent] if nodes else None
        charges = [
            Charge(m.HOST, m.PYTHON, Backing.ANONYMOUS, each.python_size, each.python_resident),
            Charge(m.HOST, m.OTHER, Backing.ANONYMOUS, each.native_size, each.native_size),
        ]
        link = Link(each.link)
        nodes.append(
            Node(each.object, link, each.label, parent, each.objects, each.graph_nodes, charges)
        )
        if parent:
            parent.children.append(nodes[-1])
    for each in result.charges[: result.charge_count]:
        device, kind = device_name(each.device & 0xFF, each.device >> 8), library.KINDS[each.kind]
        charge = Charge(device, kind, Backing(each.backing), each.size, each.resident)
        nodes[each.node].charges.append(charge)
    return nodes[0]
