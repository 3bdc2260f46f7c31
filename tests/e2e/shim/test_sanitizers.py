"""The shim's own code under AddressSanitizer and ThreadSanitizer."""

import functools
import shutil
import subprocess

import pytest

from liveprof.engines.exports import ExportsAdapter
from liveprof.engines.library import Library
from liveprof.linux.maps import MemoryMap
from liveprof.protocol.events.core import Calls, OpCalls, OpName
from liveprof.protocol.plan import Allocator, HookPlan
from liveprof.shim import build
from tests.support import native
from tests.support.commands import calls
from tests.support.made_up.garbage import send_garbage
from tests.support.shim import subscribed
from tests.support.watching import Watching

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="the sanitizers come with gcc")
ADDRESS = "address,undefined"


@pytest.fixture(scope="session")
def sanitized(tmp_path_factory):
    """Links the shim's sources, built with a sanitizer, into a program or a library."""

    @functools.cache
    def objects(sanitizer):
        folder = tmp_path_factory.mktemp("objects")
        subprocess.run(
            ["gcc", *flags(sanitizer), "-fPIC", "-fvisibility=hidden", "-c", *build.sources()],
            cwd=folder,
            check=True,
        )
        return sorted(folder.glob("*.o"))

    def flags(sanitizer):
        return [
            *build.source_flags(),
            "-g",
            "-O1",
            f"-fsanitize={sanitizer}",
            "-fno-sanitize-recover",
        ]

    @functools.cache
    def link(sanitizer, name, *arguments):
        output = tmp_path_factory.mktemp("sanitized") / name
        inputs = [*objects(sanitizer), *arguments]
        subprocess.run(["gcc", *flags(sanitizer), *inputs, "-o", output, "-ldl"], check=True)
        return output

    return link


@pytest.mark.parametrize(
    "race", ["fork in simulation", "free during stop", "reset during launch", "protections"]
)
def test_a_forced_race(sanitized, race):
    wrapping = "-Wl,--wrap=dram_tensor_release,--wrap=tensor_table_remove"
    program = sanitized(ADDRESS, "races", native.source_of("races.c"), wrapping)
    finished = subprocess.run(["setarch", "-R", program, race], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout + finished.stderr) == (0, "")


def test_pytorchs_hooks_with_threads_forks_and_detaches(sanitized, start):
    library = sanitized(ADDRESS, "libliveprof.so", "-shared")
    runtimes = (
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    )
    env = {"LD_PRELOAD": " ".join(runtimes), "ASAN_OPTIONS": "detect_leaks=0"}
    target = start("crowds", prefix=("setarch", "-R"), env=env)
    target("start_shim", str(library))
    for settings in ({"budget": 1.0}, {}, {"capture": 1.0}):
        with Watching(
            target.pid, may_inject=False, functions=("__main__:load",), **settings
        ) as watching:
            target("run_threads", 40, 8)
            assert target("load", 1) == sum(index**2 for index in range(16))
        assert calls(watching.report)["aten::neg"] > 0
        assert [span["calls"] for span in watching.report["spans"]] == [1]
    assert target.finish() == (0, "")


def probing(pid, subscription):
    probe = ExportsAdapter("libtoy:churn")
    loaded = MemoryMap.of(pid).libraries().items()
    probe.scan_libraries([Library(path, each.start, subscription.read) for path, each in loaded])
    probe.set_libraries(path for path, _ in loaded)
    assert probe.events() == []
    return probe.plan()


@pytest.mark.timeout(900)  # It gives way to all other work on the machine.
@pytest.mark.parametrize(
    "sanitizer", [ADDRESS, pytest.param("thread", marks=pytest.mark.exhaustive)]
)
@pytest.mark.slow
def test_hooks_forks_viewers_and_garbage_at_once(sanitized, compiled, tmp_path, sanitizer):
    engine = compiled("toy_engine", "-shared", "-fPIC", "-Wl,-z,now", output="libtoy.so")
    program = sanitized(sanitizer, "hook_storm", native.source_of("hook_storm.c"), engine)
    allocator = Allocator(str(engine), "toy_allocate", "toy_free")

    with (tmp_path / "errors").open("w+") as errors:
        options = {"stdin": subprocess.PIPE, "stderr": errors}
        # Older sanitizers cannot live with the address randomization of newer kernels. At full
        # priority, the storm would starve the targets of the tests beside it.
        command = ["nice", "-n", "5", "setarch", "-R", program]
        with native.NativeTarget(command, **options) as target:
            for _ in range(4):
                batches = []
                with subscribed(target.pid, batches.append) as subscription:
                    plan = HookPlan(
                        budget=1000, allocator=allocator, modules=((1, 2, 3, "module"),)
                    )
                    assert subscription.lease(plan | probing(target.pid, subscription)) == {}
                    subscription.request("capture", duration=10**9)
                    for _ in range(3):
                        target.await_beats(2)
                        subscription.request("flush")
                        target.await_beats(2)
                        with subscribed(target.pid):  # A new subscriber is sent a keyframe.
                            pass
                    while subscription.request("captured"):
                        pass
                assert any(batch[OpCalls] for batch in batches)
                assert "churn" in {name.name for batch in batches for name in batch[OpName]}
                assert any(batch[Calls] for batch in batches)
            send_garbage(target, examples=40)
            target.process.stdin.close()
            status = target.process.wait()
        errors.seek(0)
        assert (errors.read(), status) == ("", 0)
