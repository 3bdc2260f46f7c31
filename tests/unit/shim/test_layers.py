"""The shim's folders form layers, and its modules form no cycle, by includes or by symbols."""

import graphlib
import itertools
import re
from collections import Counter
from pathlib import PurePosixPath
from typing import NamedTuple

import pytest

from liveprof.shim import build

# From the top down. A folder uses only itself and the layers below it, and not its neighbors.
LAYERS = (
    "entry",
    "server",
    "server/ticks",
    "engines | sim",
    "engines/torch | engines/ggml | engines/xla",
    "engines/hooks",
    "gpu/cuda",
    "gpu",
    "memory",
    "python",
    "record",
    "record/buffers",
    "wire | patch",
    "base",
    "arch",
)
HEIGHTS = {name: -depth for depth, layer in enumerate(LAYERS) for name in layer.split(" | ")}
MAX_MODULES = 15

PUBLIC_HEADER = "../../liveprof_sim.h"
INCLUDE = re.compile(r'^#include "(.*)"', re.MULTILINE)
NOT_CODE = re.compile(r"""//.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""")
# A function or a variable that other files can link to. Formatting puts it at the start of a line.
DEFINITION = re.compile(
    r"^(?!.*\b(?:static|typedef|extern)\b)[A-Za-z_][\w *]*?[ *](\w+)(?:[(\[;,]| =)", re.MULTILINE
)
ASSEMBLY_DEFINITION = re.compile(r"^\s*(?:begin_function|\.globl) (\w+)", re.MULTILINE)
NAME = re.compile(r"(?<![\w.])(?<!->)(?<!struct )[A-Za-z_]\w*")


class Use(NamedTuple):
    user: str  # A module is a path without its suffix.
    used: str
    description: str


def read_files(folder):
    paths = (each for each in folder.rglob("*") if each.suffix in (".c", ".h", ".S", ".inc"))
    return {str(path.relative_to(folder)): path.read_text() for path in sorted(paths)}


def module_of(path):
    return str(PurePosixPath(path).with_suffix(""))


def layer_of(module):
    return "arch" if module.startswith("arch/") else module.rpartition("/")[0] or module


def line_of(match):
    return match.string.count("\n", 0, match.start()) + 1


def includes(files):
    for path, text in files.items():
        for match in INCLUDE.finditer(text):
            if match[1] != PUBLIC_HEADER:
                yield Use(
                    module_of(path), module_of(match[1]), f"{path}:{line_of(match)}: {match[0]}"
                )


def definitions(files):
    found = {}
    for path, text in files.items():
        if not path.endswith(".h"):
            pattern = DEFINITION if path.endswith(".c") else ASSEMBLY_DEFINITION
            found |= dict.fromkeys(pattern.findall(NOT_CODE.sub("", text)), module_of(path))
    return found


def symbol_uses(files):
    """These would also show a function that is declared in a low header and defined higher up."""
    definers = definitions(files)
    for path, text in files.items():
        if path.startswith("arch/") and path.endswith(".h"):
            definers_here = {k: v for k, v in definers.items() if layer_of(v) != "arch"}
        else:
            definers_here = definers  # Only a port defines what another module's header declares.
        for match in NAME.finditer(NOT_CODE.sub("", text)):
            if definer := definers_here.get(match[0]):
                yield Use(
                    module_of(path),
                    definer,
                    f"{path}:{line_of(match)}: uses {match[0]} of {definer}",
                )


def violations(files):
    modules = set(map(module_of, files))
    uses = [each for each in (*includes(files), *symbol_uses(files)) if each.user != each.used]
    found = [f"{each} is in no layer" for each in sorted(modules) if layer_of(each) not in HEIGHTS]
    found += [
        f"{use.description} does not name a folder of src/"
        for use in uses
        if use.used not in modules
    ]
    if found:
        return found
    for use in uses:
        user, used = layer_of(use.user), layer_of(use.used)
        if user != used and HEIGHTS[user] <= HEIGHTS[used]:
            found.append(f"{use.description}, but {used} is not below {user}")
    return found or cycle_among(uses)


def cycle_among(uses):
    sorter = graphlib.TopologicalSorter()
    for use in uses:
        sorter.add(use.user, use.used)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        first_uses = {(use.used, use.user): use.description for use in reversed(uses)}
        return [f"{first_uses[pair]}, in a cycle" for pair in itertools.pairwise(cycle)]
    return []


@pytest.fixture(scope="module")
def files():
    return read_files(build.SOURCE_FOLDER)


def test_the_layers_hold(files):
    found = violations(files)
    assert not found, "\n".join(found)


def test_no_folder_has_too_many_modules(files):
    sizes = Counter(PurePosixPath(module).parent for module in set(map(module_of, files)))
    assert {str(folder): size for folder, size in sizes.items() if size > MAX_MODULES} == {}


@pytest.mark.parametrize(
    ("path", "line", "complaint"),
    [
        ("base/clock.c", '#include "server/hooks.h"', "server is not below base"),
        ("sim/simulation.c", '#include "engines/nvtx.h"', "engines is not below sim"),
        ("record/threads.c", '#include "record/calls.h"', "in a cycle"),
        ("base/pages.c", '#include "clock.h"', "does not name a folder"),
        ("record/ops.c", "    liveprof_start();", "uses liveprof_start of entry"),
        ("engines/hooked_calls.c", "    function_slots_apply(NULL);", "in a cycle"),
    ],
)
def test_a_breach_is_named_by_its_line(files, path, line, complaint):
    found = violations(files | {path: f"{line}\n{files[path]}"})
    assert any(each.startswith(f"{path}:1: ") and complaint in each for each in found), found
