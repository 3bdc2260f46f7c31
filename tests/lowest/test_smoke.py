"""Each dependency is put to use once, at its lowest allowed version."""

import json
import re
import signal
import subprocess
from pathlib import Path

import onnx
import pytest
import yaml

from tests.support import commands
from tests.support.system.gpu_doubles import needs_compilers
from tests.support.system.servers import fetch
from tests.support.terminal import Terminal
from tests.support.waiting import until

pytestmark = pytest.mark.timeout(600)

RECORDING = Path(__file__).parents[1] / "data" / "format-1.mcap"
NAPPING = """
import liveprof, time
print(flush=True)
while True:
    with liveprof.span("nap"):
        time.sleep(0.01)
"""
# Only a computed constant tells the shape that `y` has, so the evaluator of `onnx` has to run.
MODEL = """
<ir_version: 8, opset_import: ["": 17]>
flatten (float[4, 2, 8] x, float[16, 32] w) => (float[] z) {
    shape = Shape(x)
    zero = Constant <value_ints = [0]> ()
    rest = Constant <value_ints = [-1]> ()
    rows = Gather(shape, zero)
    flat = Concat <axis = 0> (rows, rest)
    y = Reshape(x, flat)
    z = MatMul(y, w)
}
"""


@pytest.fixture
def liveprof(installed):
    def run(*arguments, **options):
        finished = commands.liveprof(*arguments, command=[installed / "liveprof"], **options)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout

    return run


@pytest.fixture
def target(installed, cleanup):
    command = [installed / "python", "-c", NAPPING]
    process = cleanup.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
    cleanup.callback(process.kill)
    assert process.stdout.readline()
    return process


def quit_cleanly(terminal):
    terminal.press("q")
    assert terminal.exit_status() == 0
    assert b"Traceback" not in terminal.output


def test_the_live_screen_opens_with_the_users_settings(installed, target, tmp_path):
    (folder := tmp_path / "config" / "liveprof").mkdir(parents=True)
    (folder / "config.toml").write_text('theme = "light"\n[keys]\nhelp = "x"\n')
    with Terminal(installed / "liveprof", "attach", target.pid) as terminal:
        terminal.shows("Overview", f"pid {target.pid}", "Spans")
        terminal.press("x")
        terminal.shows("An op, by its self time")
        terminal.press("\x1b")
        until(lambda: "An op, by its self time" not in terminal.text)
        quit_cleanly(terminal)


def test_a_recording_is_replayed(installed):
    with Terminal(installed / "liveprof", "replay", RECORDING, "--at=-1") as terminal:
        terminal.shows("Overview", "aten::")
        terminal.press("2")
        terminal.shows("p99")
        quit_cleanly(terminal)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion(liveprof, shell):
    assert "max-threads" in liveprof("completion", shell)


@needs_compilers
def test_a_process_is_recorded_served_reported_and_exported(installed, liveprof, target, driver):
    options = {"command": [installed / "liveprof"], "env": driver.env}
    with commands.Recording(target.pid, "--prometheus", 0, **options) as recording:
        address = re.search(r"http://\S+/metrics", recording.announcement)[0]
        for text in ('"nap"', 'liveprof_gpu_power_watts{gpu="3"'):
            until(lambda: text in fetch(address), describe=lambda: fetch(address))  # noqa: B023
    report = json.loads(liveprof("report", recording.path, "--format", "json"))
    assert commands.by_name(report["spans"])["nap"]["calls"] > 0
    liveprof("export", recording.path, "--format", "session-yaml", "-o", "session.yml")
    assert yaml.safe_load(Path("session.yml").read_text())


def test_a_page_is_written(liveprof):
    page = liveprof("report", RECORDING, "--format", "html")
    assert all(each in page for each in ("plotly.js v", 'data-kind="memory"', "drawCharts()"))


def test_a_model_is_simulated(liveprof):
    onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")
    liveprof("simulate", "model.onnx", "--no-ui", "-o", "run.mcap")
    report = json.loads(liveprof("report", "run.mcap", "--format", "json"))
    assert commands.by_name(report["tensors"])["z"]["bytes"] == 4 * 32 * 2
    liveprof("export", "run.mcap", "--format", "request-csv", "-o", "requests.csv")
    assert ",pop,write," in Path("requests.csv").read_text()


def test_the_dram_chart_zooms(installed):
    with Terminal(installed / "liveprof", "demo", "--pace", 10**6) as terminal:
        terminal.shows("ended", "●")
        terminal.press("/fc.weight\rx")
        terminal.shows("Slowest of fc.weight", "read push")
        quit_cleanly(terminal)


def test_a_command_is_tuned(liveprof):
    flags = ("--max-threads", 1, "--pattern", r"(\d)")
    assert "1,1,1.0," in liveprof("tune", *flags, "--", "echo", "{intra}", input="")


def test_a_program_is_run_on_the_screen(installed):
    command = ("run", "--", installed / "python", "-c", "input('Name?')")
    with Terminal(installed / "liveprof", *command) as terminal:
        terminal.shows("Name?")
        terminal.child.kill(signal.SIGTERM)
        terminal.exit_status()
        assert terminal.child.signalstatus == signal.SIGTERM
        assert b"has a bug" not in terminal.output
