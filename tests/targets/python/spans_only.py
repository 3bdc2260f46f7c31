"""Uses spans and steps, and no engine, with whichever liveprof is on its path."""

import json
import os

from commands import serve

import liveprof


def package_folder():
    return os.path.dirname(liveprof.__file__)


def has_sinks():
    return bool(liveprof.api.spans.SINKS)


def work(count):
    liveprof.step()
    for _ in range(count):
        with liveprof.span("outer"), liveprof.span("same"), liveprof.span("same"):
            pass
        liveprof.step()


def start():
    global profile
    profile = liveprof.start()


def stop():
    liveprof.stop()
    return json.loads(profile.report(format="json"))


serve(globals())
