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


# The latest rewritten code of Python 3.11, by the function's name. The processes of a host share
# this, so that a server can pass it on to workers that have yet to import the function.
Rewrites = dict[str, dict[str, Any]]


class Outcome(NamedTuple):
    problems: dict[str, FunctionProblem]  # Of each function that is not being timed.
    begun: set[str]  # Those that were not being timed before.


def instrument(
    subscription: Subscription,
    functions: Sequence[TimedFunction],
    rewrites: Rewrites,
    *,
    counts_spans: bool,
) -> Outcome:
    """Replaces this viewer's earlier request.

    Waits for the target's GIL, however long that takes, or until the subscription closes.
    """
    requests: list[dict[str, Any]] = [
        each._asdict() | ({"rewrite": known} if (known := rewrites.get(each.name)) else {})
        for each in functions
    ]
    problems: dict[str, FunctionProblem] = {}
    first = answers = _ask(subscription, requests, counts_spans)
    has_new_code = False
    for request, answer in zip(requests, answers, strict=True):
        match answer:
            case (bytes(code), bytes(lines), bytes(exceptions), int(constants)):
                try:
                    rewrite = _rewritten(bytecode.Code(code, lines, exceptions), constants)
                except (ValueError, IndexError):
                    problems[request["name"]] = _UNPATCHABLE
                else:
                    request["rewrite"] = rewrites[request["name"]] = rewrite
                    has_new_code = True
    if has_new_code:
        answers = _ask(subscription, requests, counts_spans)
    begun = set()
    for function, first_answer, answer in zip(functions, first, answers, strict=True):
        if first_answer is False or answer is False:
            begun.add(function.name)
        if answer is True:
            problems[function.name] = _AWAITED
        elif answer not in (None, False):
            reason = answer if isinstance(answer, str) else "it has just been redefined"
            problems.setdefault(function.name, FunctionProblem(reason))
    return Outcome(problems, begun)


def _rewritten(code: bytecode.Code, constants: int) -> dict[str, Any]:
    new, places = bytecode.with_timer(code, constants)
    return {"original": tuple(code), "constants": constants, **new._asdict(), **places._asdict()}


def _ask(subscription: Subscription, requests: list[dict[str, Any]], counts_spans: bool) -> Any:
    answers = subscription.request("instrument", None, functions=requests, spans=counts_spans)
    if not isinstance(answers, tuple) or len(answers) != len(requests):
        raise RequestError("the shim's reply is malformed")
    return answers
