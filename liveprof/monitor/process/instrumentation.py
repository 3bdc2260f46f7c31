"""Asks the shim to connect the program's spans, and to time its Python functions.

These are the only things for which the shim takes the GIL. See its `instrument.h`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from liveprof.attach.connect.subscription import RequestError, Subscription
from liveprof.cpython import bytecode
from liveprof.protocol.plan import TimedFunction


class FunctionProblem(NamedTuple):
    """Why a function is not being timed."""

    reason: str
    may_miss_calls: bool = True


_AWAITED = FunctionProblem(
    "it is not defined yet, and will be timed from its first call", may_miss_calls=False
)
_UNPATCHABLE = FunctionProblem("its bytecode is too long, or was not made by Python's compiler")


def instrument(
    subscription: Subscription, functions: Sequence[TimedFunction], *, counts_spans: bool
) -> dict[str, FunctionProblem]:
    """Replaces this viewer's earlier request. Returns the problem of each function not timed.

    Waits for the target's GIL, however long that takes, or until the subscription closes.
    """
    requests: list[dict[str, Any]] = [function._asdict() for function in functions]
    problems: dict[str, FunctionProblem] = {}
    answers = _ask(subscription, requests, counts_spans)
    for request, answer in zip(requests, answers, strict=True):
        match answer:
            case (bytes(code), bytes(lines), bytes(exceptions), int(constants)):
                try:
                    new, prologue = bytecode.with_timer(
                        bytecode.Code(code, lines, exceptions), constants
                    )
                except (ValueError, IndexError):
                    problems[request["name"]] = _UNPATCHABLE
                else:
                    request["rewrite"] = {"original": code, "prologue": prologue, **new._asdict()}
    if any("rewrite" in request for request in requests):
        answers = _ask(subscription, requests, counts_spans)
    for request, answer in zip(requests, answers, strict=True):
        if answer is True:
            problems[request["name"]] = _AWAITED
        elif answer is not None:
            reason = answer if isinstance(answer, str) else "it has just been redefined"
            problems.setdefault(request["name"], FunctionProblem(reason))
    return problems


def _ask(subscription: Subscription, requests: list[dict[str, Any]], counts_spans: bool) -> Any:
    answers = subscription.request("instrument", None, functions=requests, spans=counts_spans)
    if not isinstance(answers, tuple) or len(answers) != len(requests):
        raise RequestError("the shim's reply is malformed")
    return answers
