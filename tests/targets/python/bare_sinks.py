"""Stands in for another version of the package, with only what docs/protocol.md promises.

Its arguments name the lists that this version has.
"""

import sys
import types

from commands import serve

spans = sys.modules["liveprof.api.spans"] = types.ModuleType("liveprof.api.spans")
vars(spans).update({name: [] for name in sys.argv[1:]})


def lengths():
    return [len(getattr(spans, name)) for name in sys.argv[1:]]


def call(name, *arguments):
    for sink in getattr(spans, name):
        sink(*arguments)


serve(globals())
