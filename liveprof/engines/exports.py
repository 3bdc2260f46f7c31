"""`--probe LIBRARY:PATTERN`: the exported functions of any native library."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from liveprof.engines.adapter import EngineAdapter
from liveprof.engines.library import Library, grouped_by_hook
from liveprof.linux import abi, elf
from liveprof.linux.demangling import demangled, without_parameters
from liveprof.protocol.events.core import Notice
from liveprof.protocol.plan import FunctionHook, HookPlan
from liveprof.protocol.schema import Event

MAX_FUNCTIONS = 2000
_NAMES_SHOWN = 3

# The hooks themselves call these libraries, and many of their functions inspect their caller.
_SYSTEM = re.compile(r"(ld-|lib(c|dl|pthread|gcc_s|unwind|[atlm]san)[.-]|(memfd:|lib)liveprof)")
# These functions return twice, or on another stack.
_UNSAFE = re.compile(
    r"setjmp|(get|swap|_f)context$|vfork$|^_*clone\d?$|^dl(m?open|v?sym)$|^_Unwind_"
)


class ExportsAdapter(EngineAdapter):
    """One `--probe`. It is no engine, so it has no name and is not in `ADAPTERS`."""

    def __init__(self, spec: str) -> None:
        self._spec = spec
        library, _, self._pattern = spec.partition(":")
        self._library = os.path.basename(library)
        self._hooks: tuple[FunctionHook, ...] = ()
        self._problem: str | None = None
        self.is_loaded = False

    def set_libraries(self, paths: Iterable[str]) -> None:
        self.is_loaded = any(self.is_for(os.path.basename(path)) for path in paths)

    def plan(self) -> HookPlan:
        return HookPlan(functions=self._hooks)

    def events(self) -> list[Event]:
        absence = f"no library like {self._library} is loaded yet"
        problem = self._problem if self.is_loaded else absence
        return (
            [Notice(f"probe {self._spec}", f"--probe {self._spec}: {problem}.")] if problem else []
        )

    def may_match(self, library: str, function: str) -> bool:
        """This needs no scan. A pattern for mangled names cannot be tried on the function's own."""
        is_for_symbols = re.search(r"_Z|\d[A-Za-z_]", self._pattern) is not None
        is_hooked = any(hook.name == function for hook in self._hooks)
        return self.is_for(library) and (
            is_hooked or is_for_symbols or fnmatchcase(function, self._pattern)
        )

    def is_for(self, file_name: str) -> bool:
        return self._library in file_name or fnmatchcase(file_name, self._library)

    def scan_libraries(self, libraries: Sequence[Library]) -> None:
        usable = [each for each in libraries if not _SYSTEM.match(each.name) and _is_linked(each)]
        owners = [each for each in usable if self.is_for(each.name)]
        matches = {
            (symbol, address): name
            for owner in owners
            for symbol, address in owner.linking.exported_functions().items()
            if (name := self._name_if_matching(symbol))
        }
        unsafe = {symbol for symbol, _ in matches if _UNSAFE.search(symbol)}
        unsafe.update(*(owner.linking.unusual_functions() for owner in owners))
        safe = {key: name for key, name in matches.items() if key[0] not in unsafe}
        callers = callers_of(owners, usable)
        if len(safe) <= MAX_FUNCTIONS:
            self._hooks = tuple(
                replace(hook, engine=owner.name)
                for hook in _hooks(safe, callers, libraries)
                for owner in owners
                if owner.has_code_at(hook.function)
            )
        missed = sorted({*matches.values()} - {hook.name for hook in self._hooks})
        self._problem = None
        if not owners:
            self._problem = "the system's own libraries cannot be hooked safely"
        elif not matches:
            self._problem = f"no function that {owners[0].name} exports matches"
        elif len(safe) > MAX_FUNCTIONS:
            self._problem = f"{len(safe):,} functions match, and the limit is {MAX_FUNCTIONS:,}"
        else:
            partly = _partly_hooked(self._hooks, safe, callers)
            problems = [
                f"{len(missed)} of the {len(set(matches.values()))} functions that match are not "
                f"timed, since no call to them can be hooked safely: {_first_few(missed)}"
                * bool(missed),
                f"calls through a pointer are not counted for {_first_few(partly)}" * bool(partly),
            ]
            self._problem = "; and ".join(filter(None, problems)) or None

    def _name_if_matching(self, symbol: str) -> str | None:
        name = without_parameters(demangled(symbol))
        return name if any(fnmatchcase(each, self._pattern) for each in (name, symbol)) else None


def _first_few(names: list[str]) -> str:
    return ", ".join(names[:_NAMES_SHOWN]) + ", and more" * (len(names) > _NAMES_SHOWN)


def _partly_hooked(
    hooks: Sequence[FunctionHook], names: dict[tuple[str, int], str], callers: list[Library]
) -> list[str]:
    slots = {slot.address for hook in hooks for slot in hook.slots}
    pointed_at = {
        each.symbol
        for caller in callers
        for each in caller.linking.references
        if each.address not in slots
    }
    hooked = {hook.name for hook in hooks}
    return sorted(hooked & {name for (symbol, _), name in names.items() if symbol in pointed_at})


def _is_linked(library: Library) -> bool:
    try:
        return library.image.table(elf.DT_SYMTAB) is not None
    except (OSError, elf.ElfError):
        return False


def callers_of(owners: list[Library], loaded: Sequence[Library]) -> list[Library]:
    """The owners, and the libraries linked against them. The rest have millions of symbols."""
    names = {name for each in owners for name in (each.name, each.linking.names()[0])}
    return [
        each
        for each in filter(_is_linked, loaded)
        if each in owners or names & set(map(os.path.basename, each.linking.names()[1]))
    ]


def _hooks(
    names: dict[tuple[str, int], str], callers: list[Library], loaded: Sequence[Library]
) -> list[FunctionHook]:
    symbols, hook = {symbol for symbol, _ in names}, FunctionHook(is_opaque=True)
    return grouped_by_hook(
        (
            replace(hook, name=names[call.symbol, function], function=function),
            caller.slot(call.address),
        )
        for caller in callers
        for call in caller.calls()
        if call.symbol in symbols
        # Outside a vtable, the program may compare a stored pointer with the function's address.
        and (call.kind != abi.ABSOLUTE or call.address in caller.linking.exported_vtable_entries)
        and (function := caller.target_of(call, loaded))
        and (call.symbol, function) in names
    )
