"""`HOST:PID`, through a real sshd; and metrics, through a real Prometheus."""

import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

import liveprof as package
from liveprof.monitor.hosts.ssh.build_id import build_id
from tests.support.commands import LIVEPROF, Recording, by_name, calls, liveprof, notices_of
from tests.support.files import report_of
from tests.support.shim import pointers_to_the_shim
from tests.support.system.servers import Prometheus, Sshd, fetch, needs_prometheus, needs_sshd
from tests.support.terminal import Terminal
from tests.support.waiting import until


@pytest.fixture
def sshd(cleanup, tmp_path):
    return cleanup.enter_context(Sshd(tmp_path))


def stand_in(tmp_path, prelude):
    """The real agent, after a line of Python has changed something about it."""
    program = tmp_path / "liveprof there"
    program.write_text(f"#!{sys.executable}\n{prelude}\nfrom liveprof.cli import main\nmain()\n")
    program.chmod(0o755)
    return "--remote-liveprof", program


@needs_sshd
def test_a_remote_and_a_local_process_in_one_recording_on_one_clock(start, sshd, tmp_path):
    remote, local = start("timed_ops"), start("timed_ops")
    prelude = "print('Welcome!', flush=True); import liveprof.protocol.clock as c\n"
    prelude += "c.MONOTONIC_ORIGIN += 10**13"
    with Recording(
        f"box:{remote.pid}", local.pid, *sshd.flags, *stand_in(tmp_path, prelude)
    ) as recording:
        remote("take_naps", 7, 0.001)
        local("take_naps", 3, 0.001)
    report = recording.report
    naps = {op["pid"]: op["calls"] for op in report["ops"] if op["name"] == "test::nap"}
    assert naps == {remote.pid: 7, local.pid: 3}
    assert report["duration"] < 100e9  # The clock there is three hours ahead.
    until(lambda: not sshd.sessions() and not pointers_to_the_shim(remote.pid, "libc10.so"))


@needs_sshd
def test_a_dropped_connection_takes_the_hooks_off_is_shown_and_is_tried_again(start, sshd):
    target = start("timed_ops")

    def notices(report):
        return str([each["notices"] for each in report["processes"]])

    def is_counting_again(report):
        target("label", ["back"])
        return "back" in calls(report)

    with Recording(f"box:{target.pid}", *sshd.flags) as recording:
        target("take_naps", 2, 0.001)
        recording.until(lambda report: calls(report).get("test::nap") == 2)
        sshd.process.send_signal(signal.SIGSTOP)
        for session in sshd.sessions():
            session.kill()
        recording.until(lambda report: "The connection to box is down" in notices(report))
        until(lambda: not pointers_to_the_shim(target.pid, "libc10.so"))
        sshd.process.send_signal(signal.SIGCONT)
        recording.until(is_counting_again)
        target("take_naps", 3, 0.001)
    assert (len(recording.report["processes"]), calls(recording.report)["test::nap"]) == (1, 5)
    assert "was down for a while" in notices(recording.report)
    assert recording.report["processes"][0]["unhooked"] > 0


@needs_sshd
def test_ctrl_c_keeps_the_last_counts_and_leaves_no_notice(start, sshd, tmp_path):
    target, path, log = start("timed_ops"), tmp_path / "run.mcap", tmp_path / "log"
    flags = ("-o", path, "--exact", "--log", log, *sshd.flags)
    with Terminal(*LIVEPROF, "record", f"box:{target.pid}", *flags) as terminal:
        terminal.shows("recording pid")
        target("take_naps", 7, 0.001)
        terminal.press("\x03")
        assert terminal.exit_status() == 0
    report = report_of(path)
    assert (calls(report), notices_of(report["processes"][0])) == ({"test::nap": 7}, [])
    assert "on box: shim of source" in log.read_text()


@needs_sshd
def test_an_agent_that_hears_nothing_takes_the_hooks_off(start, sshd, tmp_path):
    target = start("timed_ops")
    impatient = stand_in(
        tmp_path, "import liveprof.monitor.hosts.ssh.channel as c; c.SILENCE_SECONDS = 3"
    )
    with Recording(f"box:{target.pid}", *sshd.flags, *impatient) as recording:
        assert pointers_to_the_shim(target.pid, "libc10.so")
        recording.process.send_signal(signal.SIGSTOP)
        until(lambda: not pointers_to_the_shim(target.pid, "libc10.so"), timeout=20)
        recording.process.send_signal(signal.SIGCONT)


@needs_sshd
def test_the_screen_shows_a_remote_stack_and_the_end(start, sshd):
    target = start("handlers")
    target("start_waiter")
    with Terminal(*LIVEPROF, "attach", f"box:{target.pid}", *sshd.flags) as terminal:
        terminal.shows("waiter")
        terminal.press("3/waiter\rp")
        terminal.shows("wait_for_ever")
        target.process.kill()
        terminal.shows("Its last state is shown")


@needs_sshd
def test_a_change_of_options_reaches_the_other_host(start, sshd):
    with Terminal(*LIVEPROF, "attach", f"box:{start('plain').pid}", *sshd.flags) as terminal:
        terminal.shows("has not loaded an engine")
        terminal.press("K")
        terminal.shows("No kernels are timed")


@needs_sshd
def test_what_is_wrong_with_a_host_is_said_with_the_fix(sshd, tmp_path):
    def refusal(*flags):
        finished = liveprof(
            "record", f"box:{2**22 + 1}", "--force", "-o", tmp_path / "x", *sshd.flags, *flags
        )
        assert finished.returncode == 1
        return finished.stderr

    assert "On box: There is no process" in refusal()
    assert re.search(
        "box has no /missing .* Install liveprof", refusal("--remote-liveprof", "/missing")
    )
    shutil.copytree(Path(package.__file__).parent, copy := tmp_path / "other" / "liveprof")
    with (copy / "errors.py").open("a") as source:
        source.write("# The version is the same, but the source is not.\n")
    other = stand_in(tmp_path, f"import sys; sys.path.insert(0, {str(copy.parent)!r})")
    builds = re.search(
        r"box has liveprof build (\S+), but this is (\S+)\. Install", refusal(*other)
    )
    assert builds[1] != builds[2] == build_id()
    sshd.process.kill()
    assert re.search("Cannot reach box: .*Connection (refused|reset)", refusal())


@pytest.mark.parametrize("word", ["-oProxyCommand=x:1", "a b:1", "$(x):1", "box:"])
def test_a_host_is_never_an_option_or_a_shell_word(word):
    assert liveprof("attach", "--", word).returncode == 2


@needs_prometheus
def test_prometheus_answers_a_p99_that_agrees_with_the_report(start, cleanup, tmp_path, driver):
    target = start("timed_ops")
    with Recording(target.pid, "--prometheus", 0, env=driver.env) as recording:
        address = re.search(r"http://(127.0.0.1:\d+)/metrics", recording.announcement)
        server = cleanup.enter_context(Prometheus(tmp_path, address[1]))
        target("take_naps", 190, 0.001)
        target("take_naps", 10, 0.1)
        series = 'liveprof_op_latency_seconds_%s{op="test::nap"}'
        until(lambda: server.value_of(series % "count") == 200, pause=0.2)
        p99 = server.value_of(f"histogram_quantile(0.99, {series % 'bucket'})")
        assert server.value_of('liveprof_gpu_power_watts{gpu="3"}') == 250.5
        assert server.value_of('liveprof_finding{kind="leak"}') == 0
        assert 'pool="main"' in fetch(address[0])
        clash = liveprof("record", target.pid, "--prometheus", address[1])
    assert p99 * 1e9 == pytest.approx(
        by_name(recording.report["ops"])["test::nap"]["p99"], rel=0.35
    )
    assert "Address already in use" in clash.stderr
