"""What a user with no sudo gets at each of Yama's scopes."""

import subprocess
import sys

import pytest

from tests.lab.guest.fixtures import AS_USER, USERS_LIVEPROF, notices_in
from tests.support import native
from tests.support.commands import Recording, await_report, by_name, calls, liveprof
from tests.support.files import report_of
from tests.support.target import Target

IDLE = (*USERS_LIVEPROF, "run", "--idle", "--")
PROBE = ("--probe", "libtoy:toy_free")
each_scope = pytest.mark.parametrize("scope", [0, 1, 2, 3])


def functions_in(report):
    return {row["function"] for row in report["functions"]}


@pytest.fixture(scope="module")
def job():
    with Target("plain", prefix=IDLE, env={"OMP_NUM_THREADS": "2"}) as target:
        target("import_torch")
        target("multiply", 1)
        yield target


@pytest.fixture
def native_program(compiled, public_folder):
    library = compiled("toy_engine", "-shared", "-fPIC", output="libtoy.so")
    return compiled("toy_caller", "-Wl,--no-as-needed", library)


@each_scope
def test_an_idle_job_gives_ops_tensors_stacks_and_pools(job, scope):
    with Recording(job.pid, command=USERS_LIVEPROF) as recording:
        job("multiply", 3)
        recording.until(lambda report: "serve" in functions_in(report))
    report = recording.report
    assert (calls(report)["aten::mm"], report["memory"][0]["allocations"]) == (3, 4)
    assert "openmp" in {thread["group"] for thread in report["threads"]}
    assert (notices_in(report), job.stderr) == ([], "")


@pytest.mark.parametrize("scope", [pytest.param(2, marks=pytest.mark.smoke), 3])
def test_each_worker_of_an_idle_job_can_be_reached(start, scope):
    target = start("idle_job", prefix=IDLE)
    for method in ("fork", "spawn"):
        worker = target("start_worker", method)
        assert "await_orders" in liveprof("dump", worker, command=USERS_LIVEPROF).stdout


@pytest.mark.parametrize("scope", [2])
def test_a_viewer_waits_for_an_idle_job_to_let_it_in(start, scope):
    target = start("plain", prefix=IDLE)
    with Recording(target.pid, command=USERS_LIVEPROF) as recording:
        assert "once it has imported an engine or NumPy" in recording.messages
        target("import_module", "numpy")
        recording.until(lambda report: "serve" in functions_in(report))


@pytest.mark.parametrize("scope", [1, 3])
def test_run_has_stacks(start, public_folder, scope):
    path = public_folder / f"stacks-{scope}.mcap"
    target = start("plain", prefix=(*USERS_LIVEPROF, "run", "-o", path, "--"))
    await_report(path, lambda report: "serve" in functions_in(report))
    assert target.finish() == (0, "")


@pytest.mark.parametrize("scope", [1])
@pytest.mark.parametrize("flags", [(), ("--read-output",)], ids=["its child", "through the keeper"])
def test_run_enters_a_native_program(native_program, cleanup, public_folder, flags, scope):
    path = public_folder / f"native-{len(flags)}.mcap"
    command = [*USERS_LIVEPROF, "run", *PROBE, *flags, "-o", path, "--", native_program]
    target = cleanup.enter_context(native.NativeTarget(command, stdin=subprocess.PIPE))
    await_report(path, lambda report: "toy_free" in calls(report))
    target.assert_unharmed()
    target.process.stdin.close()
    assert target.process.wait() == 0


@pytest.mark.parametrize("scope", [1])
def test_an_idle_native_program_can_be_entered(native_program, cleanup, scope):
    command = [*IDLE, native_program]
    target = cleanup.enter_context(native.NativeTarget(command, stdin=subprocess.PIPE))
    with Recording(target.pid, *PROBE, command=USERS_LIVEPROF) as recording:
        target.await_beats()
    assert calls(recording.report)["toy_free"] > 0


@pytest.mark.parametrize("scope", [2])
def test_run_does_not_advise_run_and_keeps_its_flags(native_program, cleanup, public_folder, scope):
    path = public_folder / "refused.mcap"
    command = [*USERS_LIVEPROF, "run", *PROBE, "-o", path, "--", native_program]
    cleanup.enter_context(native.NativeTarget(command, stdin=subprocess.PIPE))
    await_report(path, lambda report: "Yama" in str(report["processes"]))
    (process,) = report_of(path)["processes"]
    (notice,) = (each for each in process["notices"] if "Yama" in each)
    assert notice.endswith(f"-m liveprof attach {process['pid']} --probe libtoy:toy_free")
    assert "liveprof run" not in notice


@pytest.mark.parametrize("scope", [1, 3])
def test_a_refusal_leads_with_the_routes_that_need_no_root(start, scope):
    target = start("plain", prefix=AS_USER)
    flags = ("--function", "__main__:ping", "--budget", 1)
    with Recording(target.pid, *flags, command=USERS_LIVEPROF, status=1) as recording:
        recording.until(lambda report: report["memory_account"])
    without_root, _, with_root = recording.messages.partition("With root: ")
    for part in ("Python's stacks", f"ptrace_scope is {scope}", "run --idle", "collect=False"):
        assert part in without_root
    sudo = f"sudo {sys.executable} -m liveprof record {target.pid} --function __main__:ping "
    assert with_root.startswith(sudo) == (scope != 3)
    assert by_name(recording.report["threads"])["main"]["state"] == "asleep"


@pytest.mark.parametrize("scope", [0])
def test_a_user_namespace_is_named_as_the_cause(start, scope):
    target = start("plain", prefix=AS_USER)
    inside = (*AS_USER, "unshare", "-Ur", *USERS_LIVEPROF[len(AS_USER) :])
    assert "runs in a user namespace" in liveprof("doctor", target.pid, command=inside).stdout
    assert liveprof("doctor", target.pid, command=USERS_LIVEPROF).returncode == 0
