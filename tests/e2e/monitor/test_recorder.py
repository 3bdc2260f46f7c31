"""Recording real processes: what a file holds, and what it survives."""

import json
import platform
import re
import signal
import socket
from collections import Counter
from datetime import datetime, timezone

import psutil
import pytest

from liveprof.analysis.views.timeline import Timeline
from liveprof.formats import input_file
from liveprof.formats.recording.cursor import totals_of
from liveprof.formats.recording.series import Destination, RecordingSeries
from liveprof.monitor.recording.recorder import Recorder
from liveprof.pollers import host
from liveprof.protocol.events.core import Gpu
from tests.support.commands import LIVEPROF, Recording, calls
from tests.support.files import report_of
from tests.support.made_up import scene
from tests.support.terminal import Terminal
from tests.support.waiting import until
from tests.support.watching import Watching


def totals(report):
    """Without what depends on how the ticks fell."""
    kept = {key: report[key] for key in ("ops", "memory", "op_memory", "threads", "processes")}
    return json.loads(json.dumps(kept | {"tensors": report["tensors"], "end": report["end"]}))


def test_the_report_of_a_recording_equals_the_live_totals(start, tmp_path):
    target, path = start("training"), tmp_path / "run.mcap"
    with Watching(target.pid, recorder=Recorder(Destination(path))) as watching:
        for steps in (20, 40, 60):
            target("train", 20)
            watching.until(lambda report, steps=steps: calls(report).get("aten::relu") == steps)
    assert totals(report_of(path)) == totals(watching.report)


def test_a_recording_can_be_read_as_it_grows_and_survives_a_kill(start):
    target = start("training")
    with Recording(target.pid) as recording:
        target("train", 7)
        until(lambda: calls(report_of(recording.path)).get("aten::relu") == 7)
        recording.process.kill()
        recording.process.wait()
    assert calls(recording.report)["aten::relu"] == 7
    assert "cut short" in recording.report["problems"][0]


def test_it_describes_its_run_and_keeps_no_secrets(start):
    env = {"OMP_NUM_THREADS": "2", "HF_TOKEN": "hunter1"}
    target = start("training", "--api-key", "hunter2", env=env)
    before = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    with Recording(target.pid) as recording:
        assert not psutil.Process(recording.process.pid).net_connections("inet")
        recording.process.send_signal(signal.SIGUSR1)
        assert recording.process.stderr.readline() == "set mark1\n"
        recording.stop()
        with input_file.opened(recording.path) as reader:
            assert "hunter" not in repr(list(reader.batches()))
    report = recording.report
    (process,), machine = report["processes"], report["host"]
    assert before <= report["start"] <= report["end"]
    assert (machine["hostname"], machine["cpus"]) == (socket.gethostname(), psutil.cpu_count())
    assert machine["kernel"] == f"Linux {platform.release()}"
    assert machine["memory"] == psutil.virtual_memory().total
    addresses = {each.address for listed in psutil.net_if_addrs().values() for each in listed}
    assert machine["address"] in addresses
    assert process["environment"]["OMP_NUM_THREADS"] == "2"
    assert process["engine_settings"]["pytorch"]["intra-op threads"] == "2"
    assert process["command"].endswith("--api-key ***")
    assert [mark["label"] for mark in report["marks"]] == ["mark1"]


def test_the_environment_is_the_current_one(start):
    target = start("plain", env={"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2"})
    with Recording(target.pid) as recording:
        target("set_variables", {"MKL_NUM_THREADS": "3", "RANK": "5", "HF_TOKEN": "hunter2"})
    (process,) = recording.report["processes"]
    assert {"OMP_NUM_THREADS", "HF_TOKEN"}.isdisjoint(process["environment"])
    assert (process["environment"]["MKL_NUM_THREADS"], process["rank"]) == ("3", 5)
    assert process["environment_current"]


def test_gpus_are_read_from_made_up_driver_files(tmp_path, monkeypatch):
    files = {
        "version": "NVRM version: NVIDIA UNIX x86_64 Kernel Module  570.86.15  Thu Jan 23\n",
        "gpus/0000:07:00.0/information": "Model: \t\t NVIDIA H100\nGPU UUID: \t GPU-12\n",
        "0000:07:00.0/device": "0x2330\n",
        "0000:07:00.0/vendor": "0x10de\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(host, "NVIDIA_FOLDER", tmp_path)
    monkeypatch.setattr(host, "PCI_FOLDER", tmp_path)
    assert (host.driver(), host.gpus()) == ("570.86.15", [Gpu("NVIDIA H100", "GPU-12", 0x233010DE)])


@pytest.mark.parametrize("keep", [None, 2])
def test_rotated_files_stand_alone_and_add_up(tmp_path, keep):
    series = RecordingSeries(Destination(tmp_path / "run.mcap", max_size=32 << 10, keep=keep))
    for batch in scene.batches(150):
        series.write(batch)
        series.flush()
    series.close(is_whole=True)
    paths = list(tmp_path.iterdir())
    reports = [report_of(path, "--alone") for path in paths]
    assert all(path.stat().st_size <= 32 << 10 for path in paths)
    assert all(each["complete"] and each["processes"][0]["pid"] == 4182 for each in reports)
    assert max(each["memory"][0]["live_bytes"] for each in reports) == 450 << 20
    if keep:
        assert (len(paths), series.path in paths) == (2, True)
    else:
        assert len(paths) > 3
        assert sum(calls(each).get("aten::gelu", 0) for each in reports) == 150 * 144


def test_a_capture_lists_every_call_under_its_caller(start):
    target = start("training")
    target("prepare", 2)
    with Recording(target.pid, "--capture", 30) as recording:
        target("train", 12)
        recording.stop()
        with input_file.opened(recording.path) as reader:
            (capture,) = totals_of(reader).captures
            timeline = Timeline(capture, reader.calls_of(capture))
    assert len(timeline.threads) == 2
    depths, listed = {}, Counter()
    for rows in timeline.threads.values():
        for depth, row in enumerate(rows):
            names = [timeline.names.op(op).name for op in row.ops]
            listed.update(names)
            depths |= dict.fromkeys(names, depth)
    assert listed.pop("optimizer step") > 0
    assert listed == calls(recording.report)
    assert [depths[f"aten::{name}"] for name in ("conv2d", "convolution")] == [1, 2]  # In a step.


def test_a_capture_is_bounded_and_says_so(start):
    target = start("workloads", "adds")
    with Recording(target.pid, "--capture", 30) as recording:
        target("run_steps", 510)
    (capture,) = recording.report["captures"]
    assert (capture["calls"], capture["full"]) == (500_000, True)


def seconds_on(screen):
    minutes, seconds = re.search(r" (\d\d):(\d\d) ", screen).groups()
    return 60 * int(minutes) + int(seconds)


def test_keys_record_with_the_history_and_mark_and_capture(start, tmp_path):
    target = start("training")
    with Terminal(*LIVEPROF, "attach", target.pid, cwd=tmp_path) as terminal:
        terminal.shows("PyTorch 2.13")
        target("train", 3)
        trained = seconds_on(terminal.shows("aten::"))
        # A mark is only exact to a second, and the clock on the screen lags and is rounded down.
        until(lambda: seconds_on(terminal.shows("PyTorch")) >= trained + 3)
        terminal.press("mwarm\r")
        terminal.shows("Marked as warm")
        terminal.press("rc5")
        terminal.shows("● rec", "capturing")
        until(lambda: target("train", 1) or "calls in 2.00 s" in terminal.text)
        terminal.press("q")
        assert terminal.exit_status() == 0
    (path,) = tmp_path.glob("liveprof-*.mcap")
    assert calls(report_of(path, "--to", "warm"))["aten::relu"] == 3

    with Terminal(*LIVEPROF, "replay", path, "--at", "warm") as terminal:
        terminal.shows("replay", "pause", "aten::", "◆")
        terminal.press("5")
        terminal.shows("calls in 2.00 s", "main")
        terminal.press("q")
        assert terminal.exit_status() == 0
