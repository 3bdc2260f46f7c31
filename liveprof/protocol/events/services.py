"""The events of services and timed functions. `core.py` has the format's rules."""

from typing import NamedTuple

from liveprof.protocol.schema import counter, level

ROUTE = "route"  # The kind of the op that stands for all requests with one method and pattern.


@level("service")
class Service(NamedTuple):
    """In the probes scope: the process serves a web application."""

    framework: str


@counter("call_outcomes", key=("op",))
class CallOutcomes(NamedTuple):
    """Of a route or a function. `awaiting` is the time for which its calls were suspended."""

    op: int
    calls: int
    exceptions: int
    awaiting: int


@counter("request_timing")
class RequestTiming(NamedTuple):
    """The part of a tick in which requests were being timed. The viewer adds this."""

    duration: int
