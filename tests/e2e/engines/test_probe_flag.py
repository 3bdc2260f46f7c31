"""`--probe`, and with it the trampoline that all native engines go through."""

import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from liveprof.linux.demangling import demangled, without_parameters
from tests.support import native
from tests.support.commands import LIVEPROF, Recording, by_name, calls
from tests.support.files import refusal_of, report_of
from tests.support.shim import pointers_to_the_shim
from tests.support.target import Target
from tests.support.waiting import until
from tests.support.watching import Watching

IS_X86 = platform.machine() == "x86_64"
pytestmark = pytest.mark.skipif(
    not shutil.which("g++") or (IS_X86 and " avx " not in Path("/proc/cpuinfo").read_text()),
    reason="the target needs g++, and on x86-64 AVX",
)
WISH = "libawkward:toy*"
FUNCTIONS = (
    *("wide", "in_memory", "on_stack", "floats", "variadic", "two_longs", "two_doubles"),
    *("long_double", "errno", "throw", "throw_inner"),
)
EACH_ROUND = {"toy::Shape::sides", *(f"toy_{name}" for name in FUNCTIONS)}
LINKINGS = {"lazy": ["-Wl,-z,lazy"], "relro": ["-Wl,-z,now"], "no plt": ["-fno-plt"]}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    built = {}
    for name, flags in LINKINGS.items():
        folder = tmp_path_factory.mktemp("awkward")
        compiler = ["g++", "-O0", *["-mavx"] * IS_X86, "-fPIC", "-Wall", "-Werror", *flags]
        library, built[name] = folder / "libawkward.so", folder / "awkward_calls"
        steps = (
            ["-shared", native.source_of("awkward_library.cpp"), "-o", library],
            [native.source_of("awkward_calls.cpp"), library, "-pthread", "-o", built[name]],
        )
        for step in steps:
            subprocess.run([*compiler, *step], check=True)
    return built


@pytest.fixture
def target(programs, cleanup, request):
    program = programs[getattr(request, "param", "relro")]
    return cleanup.enter_context(Target(program, python="env"))


@pytest.mark.parametrize("target", LINKINGS, indirect=True)
def test_every_kind_of_call_passes_through_and_is_counted(target):
    with Recording(target.pid, "--probe", WISH) as recording:
        assert [target("call_each") for _ in range(3)][-1] == [0, 3]
    assert calls(recording.report) == dict.fromkeys(EACH_ROUND, 3)
    throw = by_name(recording.report["ops"])["toy_throw_inner"]
    assert calls({"ops": throw["callers"]}) == {"toy_throw": 3}
    assert "1 of the 17 functions that match are not timed" in recording.messages
    assert "safely: toy_never_called." in recording.messages
    assert (recording.report["dropped"], target.finish()) == (0, (0, ""))


def test_calls_left_by_a_longjmp_are_dropped_and_leave_no_trace(target):
    with Recording(target.pid, "--probe", WISH) as recording:
        target("jump")
    (op,) = recording.report["ops"]
    assert (op["name"], op["callers"][0]["name"]) == ("toy_survive_jump", None)
    assert recording.report["dropped"] == 2


def test_an_exception_ends_its_own_call_and_not_one_that_a_longjmp_left(target):
    with Recording(target.pid, "--probe", WISH) as recording:
        target("stale")
    assert (calls(recording.report), recording.report["dropped"]) == ({"toy_jump_then_throw": 1}, 1)


def test_a_fibers_first_call_and_a_compared_pointer_are_unharmed(tmp_path):
    source, library = native.source_of("awkward_pointers.cpp"), tmp_path / "libpointers.so"
    for step in (["-DLIBRARY", "-shared", "-o", library], [library, "-o", tmp_path / "program"]):
        subprocess.run(["g++", "-O0", "-fPIC", source, *step], check=True)
    with (
        Target(tmp_path / "program", python="env") as target,
        Recording(target.pid, "--probe", "libpointers:toy::*") as recording,
    ):
        assert [target("call"), target("call")] == [[1, 1], [2, 1]]
    assert calls(recording.report) == {"toy::relu": 2, "toy::on_fiber": 2, "toy::is_relu": 2}
    assert "calls through a pointer are not counted for toy::relu." in recording.messages


def is_waiting(report):
    return any(call["op"] == "toy_wait" for each in report["threads"] for call in each["stack"])


@pytest.mark.parametrize("end", ["release", "cancel"])
def test_a_call_in_flight_outlasts_a_detach_and_a_new_attach(target, end):
    with Watching(target.pid, probes=(WISH,)) as watching:
        target("start_waiting")
        watching.until(is_waiting)
    until(lambda: not pointers_to_the_shim(target.pid, "awkward_calls"))
    with Watching(target.pid, probes=(WISH,)) as watching:
        assert target(end) == [0, 0]
        target("start_waiting")
        watching.until(is_waiting)
        assert target(end) == [0, 0]
    assert (calls(watching.report), is_waiting(watching.report)) == ({"toy_wait": 1}, False)


def test_viewers_come_and_go_under_calls_and_see_past_each_others_hooks(target):
    target("keep_calling")
    with Watching(target.pid, probes=("libawkward:toy_th*",)) as first:
        for _ in range(10):
            with Watching(target.pid, probes=(WISH,)) as second:
                second.until(lambda report: calls(report).keys() >= EACH_ROUND)
        before = calls(first.report)["toy_throw"]
        first.until(lambda report: calls(report)["toy_throw"] > before)
    wrong, rounds = target("nothing")
    assert (wrong, rounds > 100) == (0, True)


@pytest.mark.parametrize(
    ("wish", "message"),
    [
        ("libawkward:nothing*", "no function that libawkward.so exports matches"),
        ("libggml:*", "no library like libggml is loaded yet"),
        ("libc.so:malloc", "the system's own libraries cannot be hooked safely"),
        ("libstdc++:*", "functions match, and the limit is 2,000"),
    ],
)
def test_a_probe_that_hooks_nothing_says_why(target, wish, message):
    with Recording(target.pid, "--probe", wish) as recording:
        assert target("call_each") == [0, 1]
    assert (message in recording.messages, recording.report["ops"]) == (True, [])


def test_a_probe_needs_both_parts():
    assert "is not of the form LIBRARY:PATTERN" in refusal_of("attach", 1, "--probe", "toy::f")


def test_run_enters_a_native_program(programs, tmp_path):
    path = tmp_path / "run.mcap"
    with Target(
        programs["lazy"], python="--", prefix=(*LIVEPROF, "run", "--probe", WISH, "-o", path)
    ) as target:
        until(lambda: target("call_each") and "toy_floats" in calls(report_of(path)))
        assert target.finish() == (0, "")
    assert any(
        "first calls are missing" in text for text in report_of(path)["processes"][0]["notices"]
    )


def test_cpp_names_lose_their_parameters():
    assert (
        without_parameters(demangled("_ZNK3toy5ShapeclB5cxx11EPFviE")) == "toy::Shape::operator()"
    )
    assert demangled("_Znot a name") == "_Znot a name"


def test_a_tiny_and_frequent_function_has_every_call_counted_and_few_timed(start, compiled):
    target = start("churning", compiled("toy_engine", "-shared", "-fPIC", output="libtoy.so"))
    with Watching(target.pid, budget=1, probes=("libtoy:toy_free",)) as watching:
        target("churn", 1_000_000)
    (op,) = watching.report["ops"]
    assert (op["calls"], op["calls_sampled"], op["sampled"]) == (1_000_000, False, True)
    assert 0 < op["total"] < watching.report["duration"]
