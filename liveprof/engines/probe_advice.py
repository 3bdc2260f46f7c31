"""Works out the `--probe` that would time a library's functions."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Sequence

from liveprof.engines.exports import MAX_FUNCTIONS, callers_of
from liveprof.engines.library import Library

_NO_CALLS = "No call into it can be hooked, so --probe would not help."
_PREFIXES = re.compile(r"_ZN?K?\d+[A-Za-z]+|(?:[A-Za-z0-9]+_){1,2}")


def advice_for(library: Library, loaded: Sequence[Library]) -> str:
    exported = library.linking.exported_functions()
    inner: set[str] = set()
    outer: set[str] = set()
    for caller in callers_of([library], loaded):
        calls = (each.symbol for each in caller.calls() if each.symbol in exported)
        (inner if caller is library else outer).update(calls)
    if not (inner or outer):
        return _NO_CALLS
    if len(exported) <= MAX_FUNCTIONS:
        return to_try(library.name, "*")
    # Those that other libraries call are its interface, which as a rule has a prefix.
    prefixes = Counter(found[0] for each in outer or inner if (found := _PREFIXES.match(each)))
    for prefix, _ in prefixes.most_common():
        if sum(each.startswith(prefix) for each in exported) <= MAX_FUNCTIONS:
            return to_try(library.name, f"{prefix}*")
    return to_try(library.name, min(outer or inner))


def to_try(library: str, pattern: str) -> str:
    stem = os.path.basename(library).partition(".so")[0]
    return f"To time its functions, try --probe {shlex.quote(f'{stem}:{pattern}')}."
