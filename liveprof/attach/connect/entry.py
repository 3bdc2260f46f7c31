"""The way into a process: through the shim that is listening in it, or else by injecting one."""

import contextlib
import socket
from collections.abc import Callable
from concurrent import futures

from liveprof.attach.checks import other_builds, permissions
from liveprof.attach.connect import rendezvous
from liveprof.attach.connect.subscription import (
    ClosedError,
    RequestError,
    Subscription,
)
from liveprof.attach.inject import injector_process
from liveprof.attach.inject.injector_process import Way
from liveprof.attach.refusal import RefusedError
from liveprof.linux import proc
from liveprof.linux.process import ProcessHandle
from liveprof.protocol.batch import Batch
from liveprof.protocol.codec import ProtocolError

ATTEMPTS = 3  # An injected shim stops listening when its last viewer goes, which may be just now.
_DEFAULT_WAY = Way()


def enter(process: ProcessHandle, way: Way = _DEFAULT_WAY) -> socket.socket:
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            connection = _connect(process, way)
            break
        except (ConnectionRefusedError, FileNotFoundError) as error:
            if not attempts_left:
                raise refusal_for(process, error) from None
        except OSError as error:
            raise refusal_for(process, error) from None
    # Only now is it certain that the pid was not reused on the way.
    if not process.is_alive():
        connection.close()
        raise RefusedError("It has exited.")
    return connection


def _connect(process: ProcessHandle, way: Way) -> socket.socket:
    other_builds.check(process.pid)
    if way.may_inject and rendezvous.find(process.pid) is None:
        injector_process.inject(process, way)
    if route := rendezvous.find(process.pid):
        return rendezvous.connect(process.pid, route)
    raise ConnectionRefusedError("it has closed liveprof's socket")


def subscribe(
    process: ProcessHandle,
    source: int,
    on_batch: Callable[[Batch], None],
    way: Way = _DEFAULT_WAY,
) -> Subscription:
    """Returns an open subscription, or raises RefusedError."""
    for _ in range(ATTEMPTS):
        subscription = Subscription(enter(process, way), source, on_batch)
        try:
            subscription.open()
        except (ClosedError, RequestError, futures.TimeoutError) as error:
            subscription.close()
            if subscription.protocol_error or not isinstance(error, ClosedError):
                raise refusal_for(process, subscription.protocol_error or error) from None
        else:
            _check_again(process, subscription)
            return subscription
    raise RefusedError("It already has as many viewers as the shim accepts.", may_pass=True)


def _check_again(process: ProcessHandle, subscription: Subscription) -> None:
    """If two builds enter at the same moment, at least one of them sees the other by now."""
    try:
        with contextlib.suppress(OSError):  # If the process has gone, the subscription will close.
            other_builds.check(process.pid)
    except RefusedError:
        subscription.close()
        raise


def refusal_for(process: ProcessHandle, error: Exception) -> RefusedError:
    if isinstance(error, ProtocolError):
        return RefusedError(f"What it sent is not liveprof's protocol: {error}.")
    if isinstance(error, RequestError):
        return RefusedError(f"liveprof's library in it refused: {error}.")
    try:
        if isinstance(error, PermissionError) and process.is_alive():
            return permissions.refusal_of_denial(process.pid)
    except proc.GONE:
        pass
    if not process.is_alive():
        return RefusedError("It has exited.")
    if isinstance(error, futures.TimeoutError):
        return RefusedError("It does not answer. Is it stopped?", may_pass=True)
    reason = getattr(error, "strerror", None) or error
    return RefusedError(f"Reaching it failed: {reason}.", may_pass=True)
