"""A process that holds the shim, or the package, of another build of today's source."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import liveprof as package
from liveprof.attach.connect import entry, own_build, rendezvous
from liveprof.attach.refusal import RefusedError
from liveprof.linux import proc
from liveprof.linux.maps import MemoryMap
from liveprof.linux.process import ProcessHandle
from tests.support.commands import Recording, by_name, calls, liveprof
from tests.support.shim import is_root_with, shim_files, subscribed
from tests.support.waiting import until
from tests.support.watching import Watching

IN_USE = "Another version of liveprof is profiling it"
SUBSCRIBE = """
import sys
from liveprof.attach.connect import entry
from liveprof.linux.process import ProcessHandle
subscription = entry.subscribe(ProcessHandle.find(int(sys.argv[1])), 0, lambda batch: None)
print("subscribed", flush=True)
sys.stdin.read()
subscription.close()
"""


@pytest.fixture(scope="session")
def other(tmp_path_factory):
    """The folder of a second installation. Its code is the same, but its build id differs."""
    folder = tmp_path_factory.mktemp("other-build")
    shutil.copytree(Path(package.__file__).parent, folder / "liveprof")
    with (folder / "liveprof/shim/src/entry.c").open("a") as source:
        source.write("// Another build.\n")
    subprocess.run([sys.executable, folder / "liveprof/shim/build.py"], check=True)
    return folder


@pytest.fixture
def other_viewer(other, cleanup):
    """Subscribes to a process from the other installation, until its stdin is closed."""

    def other_viewer(pid, prefix=()):
        command = [*prefix, sys.executable, "-c", SUBSCRIBE, str(pid)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        viewer = cleanup.enter_context(subprocess.Popen(command, cwd=other, **pipes))
        assert viewer.stdout.readline() == b"subscribed\n"
        return viewer

    return other_viewer


def builds_listening_in(pid):
    return {route.build_id for route in rendezvous.routes(proc.descriptors(pid))}


def test_ours_is_loaded_beside_one_that_listens_but_has_no_viewer(start, other):
    target = start("tensors")
    target("start_shim", str(other / "liveprof/shim/libliveprof.so"))
    (theirs,) = builds_listening_in(target.pid)
    with Recording(target.pid) as recording:
        target("add", 4)
        assert builds_listening_in(target.pid) - {theirs} == {own_build.build_id()}
    assert calls(recording.report) == {"aten::add": 4}


@pytest.mark.parametrize("prefix", [(), ("unshare", "--net")], ids=["beside us", "in a namespace"])
def test_we_stay_out_until_its_viewer_has_gone(start_native, other_viewer, prefix):
    if prefix and not is_root_with(*prefix, "true"):
        pytest.skip("this needs a network namespace")
    target = start_native("sleeping")
    viewer = other_viewer(target.pid, prefix)
    files = shim_files(target.pid)
    with pytest.raises(RefusedError, match=IN_USE) as refusal:
        entry.enter(target.handle)
    assert refusal.value.may_pass
    assert IN_USE in liveprof("doctor", target.pid).stdout
    assert shim_files(target.pid) == files

    viewer.communicate()
    until(lambda: proc.tids(target.pid) == [target.pid])
    with subscribed(target.pid) as subscription:
        subscription.request("flush")
        assert builds_listening_in(target.pid) == {own_build.build_id()}
    mappings = MemoryMap.of(target.pid)
    assert sum("liveprof" in each.path and each.is_executable for each in mappings) == 2
    target.assert_unharmed()


def test_of_two_builds_that_enter_together_one_gives_way(start_native, other_viewer, monkeypatch):
    target, enter = start_native("sleeping"), entry.enter

    def enter_just_after_the_other(process, way):
        # As if our first check had come a moment before the other viewer.
        with monkeypatch.context() as patch:
            other_viewer(target.pid)
            patch.setattr("liveprof.attach.checks.other_builds.check", lambda pid: None)
            return enter(process, way)

    monkeypatch.setattr(entry, "enter", enter_just_after_the_other)
    with pytest.raises(RefusedError, match=IN_USE), subscribed(target.pid):
        pass
    until(lambda: rendezvous.find(target.pid) is None)


def test_ours_loads_though_the_program_has_closed_the_others_descriptor(start, other_viewer):
    target = start("own_descriptors")
    other_viewer(target.pid).communicate()
    until(lambda: proc.tids(target.pid) == [target.pid])
    target("close_all")
    with subscribed(target.pid):
        assert builds_listening_in(target.pid) == {own_build.build_id()}


def test_a_program_that_profiles_itself_is_entered_once_it_has_stopped(start, other):
    target = start("spans_only", env={"PYTHONPATH": str(other)})
    assert Path(target("package_folder")) == other / "liveprof"
    target("start")
    with Watching(target.pid) as watching:
        watching.until(lambda _: IN_USE in watching.notices)
        target("work", 2)
        assert by_name(target("stop")["spans"])["outer"]["calls"] == 2
        until(lambda: IN_USE not in watching.notices and target("has_sinks"))
        target("work", 3)
    spans = by_name(watching.report["spans"])
    assert (spans["outer"]["calls"], spans["same"]["calls"]) == (3, 6)
    assert spans["step"]["calls"] >= 3
    assert target.finish() == (0, "")


def test_a_start_under_the_others_viewer_raises_nothing_and_says_why(start, other_viewer):
    target = start("spans_only")
    other_viewer(target.pid)
    target("start")
    target("work", 2)
    (process,) = target("stop")["processes"]
    assert IN_USE in " ".join(process["notices"])
    assert target.finish() == (0, "")


def test_a_viewer_whose_library_was_replaced_says_so(start_native, monkeypatch):
    target = start_native("sleeping")
    monkeypatch.setattr(own_build, "build_id", lambda: "0" * 16)
    with pytest.raises(RefusedError, match="upgraded while it was running"):
        entry.enter(ProcessHandle.find(target.pid))
    assert not shim_files(target.pid)
