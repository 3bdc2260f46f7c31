"""The memory account, the peak and the end of a process, as reports and screens give them."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter

import psutil
import pytest

from liveprof.linux import exit_status
from liveprof.protocol.events.memory import KINDS
from tests.support.commands import LIVEPROF, Recording, liveprof, patched_liveprof
from tests.support.files import output_of, report_of
from tests.support.system.cgroups import MemoryGroup
from tests.support.system.servers import Sshd, needs_sshd
from tests.support.target import line_of
from tests.support.terminal import Terminal
from tests.support.walks import MIB
from tests.support.watching import Watching

EAGER = ("--budget", 1, "--heap-budget", 5)


def account_in(report, pid=None):
    sums = Counter()
    for row in report["memory_account"]:
        sums[row["kind"]] += (row["bytes"] or 0) * (pid in (None, row["pid"]))
    return sums


def owners_in(report):
    return {each["path"]: each for each in report["owners"]}


def is_whole(report):
    measurements = [each["memory_measurement"] for each in report["processes"]]
    return all(each and not each["partial"] for each in measurements)


def test_a_late_attach_accounts_for_all_and_the_recording_keeps_it(start):
    target = start("memory")
    truth = target("fill")
    with Recording(target.pid, "--budget", 1) as recording:
        first = recording.until(lambda report: report["owners"])
        recording.until(is_whole)
        resident = psutil.Process(target.pid).memory_info().rss
        recording.stop()
        text = output_of("report", recording.path)
        table = output_of("report", recording.path, "--format", "csv", "--table", "owners")
    report, account = recording.report, account_in(recording.report)
    assert [each["kind"] for each in report["memory_account"]] == list(KINDS)
    assert account.total() == report["processes"][0]["memory_measurement"]["resident_bytes"]
    assert account.total() == pytest.approx(resident, rel=0.02)
    assert {kind: account[kind] for kind in truth} == pytest.approx(truth, rel=0.02)
    assert account["arrays"] == pytest.approx(11 * MIB, abs=2.5 * MIB)
    assert min(account["python"], account["files"]) > 30 * MIB
    logits = owners_in(first)["ev.all_logits"]
    assert (logits["bytes"] // MIB, logits["count"], logits["device"]) == (40, 40, "cpu")
    assert ("Memory account" in text, "ev.all_logits" in text, "ev.all_logits" in table) == (
        True,
    ) * 3


def test_what_a_library_has_freed_leaves_the_account(start):
    target = start("heap")
    target("stash_in_a_library", 100)
    with Watching(target.pid, budget=1, heap_budget=5) as watching:
        report = watching.until(lambda report: "logging.handlers.stash" in owners_in(report))
        target("stash_in_a_library", 0)
        watching.until(lambda report: is_whole(report) and account_in(report)["python"] < 30 * MIB)
    (other,) = (each for each in report["memory_account"] if each["kind"] == "other")
    assert not other["growth"]


def test_what_is_unknown_is_not_0(start):
    with subprocess.Popen(["sleep", "600"]) as native:
        try:
            with Watching(native.pid, budget=1) as watching:
                report = watching.until(lambda report: report["memory_account"])
        finally:
            native.kill()
    known = [each["kind"] for each in report["memory_account"] if each["bytes"] is not None]
    assert known == ["shared", "files", "other"]
    assert "no Python" in report["processes"][0]["memory_measurement"]["caveat"]


def test_a_fork_is_only_charged_with_what_it_copies(start):
    target = start("heap")
    size = target("make_records", 200_000)
    child = target("fork_and_read_records")

    def copied(report):
        (fork,) = [each for each in report["processes"] if each["pid"] == child] or [{}]
        return (fork.get("memory_measurement") or {}).get("copied_bytes") or 0

    def adds_up_to_pss(report):
        pss = sum(psutil.Process(each).memory_full_info().pss for each in (target.pid, child))
        return copied(report) and account_in(report).total() == pytest.approx(pss, rel=0.04)

    with Watching(target.pid, child, budget=1, heap_budget=5) as watching:
        before = watching.until(
            lambda report: account_in(report)["python"] and adds_up_to_pss(report)
        )
        target("let_child_read")
        after = watching.until(lambda report: copied(report) > size / 3 and adds_up_to_pss(report))
        after = watching.until(lambda r: any(each["pid"] == child for each in r["owners"]))
    assert account_in(before, child).total() < size / 4 < account_in(before, target.pid)["python"]
    (records,) = (e for e in after["owners"] if (e["pid"], e["path"]) == (child, "records"))
    assert records["bytes"] > size / 3


def test_the_peak_by_phase_module_and_line(start):
    target = start("memory")

    def sites(report):
        target("reach_a_peak")
        found = {(e["phase"], e["module"], e["line"]): e["bytes"] // MIB for e in report["peak"]}
        return {key: size for key, size in found.items() if size}

    expected = {
        ("other", None, line_of("memory", "spike")): 20,
        ("forward", "blocks.*", line_of("memory", "activation")): 16,
        ("other", None, line_of("memory", "batch")): 4,
    }
    target("reach_a_peak")
    with Watching(target.pid, budget=1) as watching:
        report = watching.until(lambda report: sites(report) == expected)
    assert sum(each["bytes"] for each in report["peak"]) == report["memory"][0]["peak_bytes"]


def test_each_large_allocation_has_its_op_and_a_line_of_the_users(start):
    target = start("memory")

    def lines(report):
        target("step_with_libraries")
        large = [each for each in report["holdings"] if each["bytes"] >= MIB]
        is_named = all(each["op"].startswith("aten::") for each in large if each["op"])
        return is_named and {each["line"] for each in large if each["file"].endswith("/memory.py")}

    wanted = {line_of("memory", each) for each in ("forward", "backward", "step")}
    target("step_with_libraries")
    with Watching(target.pid, budget=0.1) as watching:
        watching.until(lambda report: report["holdings"] or target("step_with_libraries"))
        watching.until(
            lambda report: all(e["line"] for e in report["holdings"]) or not lines(report)
        )
        watching.until(lambda report: wanted <= (lines(report) or set()))


ENDINGS = {
    "status": ({"status": 3, "signal": None}, "has exited with status 3."),
    "crash": ({"status": None, "signal": "SIGSEGV"}, "was killed by SIGSEGV."),
}


@pytest.mark.parametrize("how", ENDINGS)
def test_how_it_ended_and_what_it_last_held(start, how):
    target, (expected, said) = start("heap"), ENDINGS[how]
    target("fill")
    with Recording(target.pid, *EAGER) as recording:
        recording.until(lambda report: report["owners"] and report["functions"])
        target.send("end", how)
        recording.wait()
        text = output_of("report", recording.path)
    (process,) = recording.report["processes"]
    assert process["exit"].items() >= (expected | {"oom_killed": False}).items()
    assert (said in text, said in recording.messages) == (True, True)
    assert "Owners: by_secret[…] 19.0 MiB" in text
    assert any(each["python_stack"] for each in recording.report["threads"])
    assert "hunter2" not in json.dumps(recording.report)


def test_the_status_is_known_after_the_parent_has_collected_it(start):
    target = start("heap")
    reader = exit_status.ExitStatusReader(exit_status.ProcessHandle.find(target.pid))
    target.process.terminate()
    target.process.wait()
    is_kept = tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 15)
    assert reader.read() in ([-signal.SIGTERM] if is_kept else [None, -signal.SIGTERM])


def without(method):
    """As on a kernel before 6.15."""
    return patched_liveprof(
        f"import liveprof.linux.exit_status as e; e.ExitStatusReader.{method} = lambda _: None"
    )


def test_where_the_kernel_does_not_tell_the_shim_or_the_parent_does(start, tmp_path):
    target = start("heap")
    with Recording(target.pid, "--function", "__main__:end", command=without("read")) as recording:
        target.send("end", "status")
        recording.wait()
    assert recording.report["processes"][0]["exit"]["status"] == 3
    program = ("sh", "-c", "kill -USR2 $$")
    liveprof("run", "-o", tmp_path / "run", "--", *program, command=without("_of_pidfd"))
    assert report_of(tmp_path / "run")["processes"][0]["exit"]["signal"] == "SIGUSR2"


def test_a_kill_at_a_cgroups_limit(cleanup, start):
    group, target = MemoryGroup(cleanup, 600 * MIB), start("heap")
    group.add(target)
    with Recording(target.pid, *EAGER) as recording:
        target.send("grow_without_end")
        recording.wait()
    ended = recording.report["processes"][0]["exit"]
    assert (ended["signal"], ended["oom_killed"], ended["memory_limit"]) == (
        "SIGKILL",
        True,
        600 * MIB,
    )
    assert "its cgroup's limit of 600 MiB was reached" in recording.messages
    assert "Owners: history" in recording.messages


def test_a_plain_kill_is_not_blamed_on_memory(start):
    target = start("heap")
    with Watching(target.pid) as watching:
        target.process.kill()
        report = watching.until(lambda report: report["processes"][0]["exit"])
    assert report["processes"][0]["exit"]["text"].endswith("was killed by SIGKILL.")


@pytest.mark.parametrize("host", ["", pytest.param("box:", marks=needs_sshd)])
def test_a_key_walks_the_heap_again(cleanup, start, tmp_path, host):
    target = start("heap")
    flags = cleanup.enter_context(Sshd(tmp_path)).flags if host else ()
    # With so small a budget, no walk would follow the first for minutes.
    command = (*LIVEPROF, "attach", f"{host}{target.pid}", "--heap-budget", "0.001", *flags)
    with Terminal(*command) as terminal:
        terminal.shows("M Memory")
        terminal.press("M")
        terminal.shows("Account · ", "partial")
        target("make_records", 1000)
        terminal.press("R")
        terminal.shows("records", "1,000 items", "(imported modules)")


def test_the_api_accounts_for_its_own_process():
    program = (
        "import json, liveprof, time\n"
        "kept = [bytes(range(256)) * 4096 for _ in range(20)]\n"
        "with liveprof.profile() as profile:\n"
        "    while not (owners := json.loads(profile.report('json'))['owners']): time.sleep(0.05)\n"
        "print([each['bytes'] >> 20 for each in owners if each['path'] == 'kept'])"
    )
    finished = liveprof(command=(sys.executable, "-c", program))
    assert (finished.stdout, finished.stderr) == ("[20]\n", "")
