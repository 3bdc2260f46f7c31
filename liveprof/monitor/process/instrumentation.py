"""Asks the shim to connect the program's spans, and to time its Python functions.

These are the only things for which the shim takes the GIL. See `shim/src/python/instrument.h`.
"""

from collections.abc import Sequence
from typing import Any

from liveprof.attach.connect.subscription import RequestError, Subscription
from liveprof.cpython import bytecode
from liveprof.protocol.plan import TimedFunction

AWAITED = "it is not defined yet, and will be timed from its first call"


def instrument(
    subscription: Subscription, functions: Sequence[TimedFunction], *, counts_spans: bool
) -> dict[str, str]:
    """Replaces all that this viewer asked for. Returns why any function is not being timed.

    Waits for the target's GIL, however long that takes, or until the subscription closes.
    """
    wishes: list[dict[str, Any]] = [function._asdict() for function in functions]
    problems: dict[str, str] = {}
    answers = _ask(subscription, wishes, counts_spans)
    for wish, answer in zip(wishes, answers, strict=True):
        match answer:
            case (bytes(code), bytes(lines), bytes(exceptions), int(constants)):
                try:
                    new, prologue = bytecode.with_timer(
                        bytecode.Code(code, lines, exceptions), constants
                    )
                except (ValueError, IndexError):
                    problems[wish["name"]] = "its bytecode is too long, or not the compiler's own"
                else:
                    wish["rewrite"] = {"original": code, "prologue": prologue, **new._asdict()}
    if any("rewrite" in wish for wish in wishes):
        answers = _ask(subscription, wishes, counts_spans)
    for wish, answer in zip(wishes, answers, strict=True):
        if answer is True:
            problems[wish["name"]] = AWAITED
        elif answer is not None:
            problem = answer if isinstance(answer, str) else "it has just been redefined"
            problems.setdefault(wish["name"], problem)
    return problems


def _ask(subscription: Subscription, wishes: list[dict[str, Any]], counts_spans: bool) -> Any:
    answers = subscription.request("instrument", None, functions=wishes, spans=counts_spans)
    if not isinstance(answers, tuple) or len(answers) != len(wishes):
        raise RequestError("the shim's reply is malformed")
    return answers
