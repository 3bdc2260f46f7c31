"""The injector and the trampoline of a port, on programs that check themselves."""

import subprocess

import pytest

from liveprof import shim
from liveprof.attach.inject import injector
from liveprof.attach.refusal import RefusedError
from liveprof.linux import proc
from tests.lab.guest.fixtures import AS_USER, USERS_LIVEPROF
from tests.support.commands import Recording, calls
from tests.support.native import NativeTarget
from tests.support.shim import subscribed
from tests.support.waiting import until

ATTACHES_A_PROCESS = 5  # The first loads the shim, and the others give it a new thread.


def has_injected(target):
    try:
        injector.inject(target.handle, shim.LIBRARY.read_bytes())
    except RefusedError as refusal:
        assert refusal.may_pass, refusal  # noqa: PT017
        return False
    return True


@pytest.mark.parametrize("attaches", [pytest.param(5, marks=pytest.mark.smoke), 100])
@pytest.mark.parametrize("program", ["vector_loop", "timed_waits"])
def test_attaches_do_no_harm(compiled, program, attaches):
    for _ in range(attaches // ATTACHES_A_PROCESS):
        with NativeTarget([compiled(program)]) as target:
            for _ in range(ATTACHES_A_PROCESS):
                until(lambda: has_injected(target))
                with subscribed(target.pid) as subscription:
                    subscription.request("flush")
                until(lambda: proc.tids(target.pid) == [target.pid])
                target.assert_unharmed()


@pytest.mark.smoke
def test_a_user_probes_a_library_and_a_function_with_more_vectors_is_left(compiled, cleanup):
    library = compiled("toy_engine", "-shared", "-fPIC", output="libtoy.so")
    command = [*AS_USER, compiled("toy_caller", "-Wl,--no-as-needed", library)]
    target = cleanup.enter_context(NativeTarget(command, stdin=subprocess.PIPE))
    with Recording(target.pid, "--probe", "libtoy:toy_*", command=USERS_LIVEPROF) as recording:
        target.await_beats()
    assert calls(recording.report).keys() == {"toy_allocate", "toy_free"}
    assert recording.report["host"]["cpu"].startswith("Arm ")
    assert "hooked safely: toy_keep_vectors." in recording.messages
    target.assert_unharmed()
