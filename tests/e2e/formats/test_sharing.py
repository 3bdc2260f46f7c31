"""The page in a real browser, Markdown in a real parser, and what `--redact` leaves."""

import json
import shutil
import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from liveprof.formats import input_file
from liveprof.formats.reports import markdown_report
from liveprof.text import formatting
from tests.support.commands import Recording, by_name
from tests.support.files import DATA, command, output_of, report_of
from tests.unit.formats.test_traces import event

MARKUP = '</script><img src=x onerror="document.title=1"><a href="https://a.test">b</a>%{x}&lt;'
HOARDER = """
import time
kept = []
def hoard():
    kept.append(bytearray(1 << 16))
    time.sleep(0.005)
print(flush=True)
while True:
    hoard()
"""
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture
def trace(tmp_path):
    def frame(name, start, duration):
        return event(name, start, duration, cat="python_function")

    def memory(time, size):
        return event(
            "[memory]", time, 0, ph="i", args={"Device Type": 0, "Bytes": size, "Addr": time}
        )

    events = [
        event("ProfilerStep#1", 10, 4e6, cat="user_annotation"),
        *(frame("a.py(1): main", 10, 4e6), frame("a.py(7): load", 20, 1e6)),
        frame(f"a.py(9): {MARKUP}", 1.1e6, 2.8e6),
        *(event(MARKUP, 30, 900, cat="cpu_op"), event("aten::mm", 2e6, 1200, cat="cpu_op")),
        event("aten::add", 3e6, 50, cat="cpu_op"),
        *(memory(100, 4096), memory(2_000_000, 1 << 20)),
    ]
    (tmp_path / "trace").write_text(json.dumps({"host_name": MARKUP, "traceEvents": events}))
    return tmp_path / "trace"


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium")
def test_the_page_in_a_browser(trace, tmp_path):
    output_of("report", trace, "--format", "html", "-o", tmp_path / "report.html")
    # Playwright runs an event loop, which must not be left in this process.
    driver = [sys.executable, "-m", "tests.support.browser", tmp_path / "report.html"]
    seen = json.loads(subprocess.check_output(driver, cwd=DATA.parents[1]))
    assert (seen["requests"], seen["errors"], seen["foreign"]) == (["report.html"], [], 0)
    assert seen["charts"] == ["bars", "bars", "flame", "memory"]
    assert {"main", "load", MARKUP} <= set(seen["blocks"])
    assert seen["width_of_load"][1] > 3 * seen["width_of_load"][0]
    assert seen["sorted"] == [["aten::mm", MARKUP, "aten::add"], ["aten::add", MARKUP, "aten::mm"]]
    assert seen["backgrounds"]["light"] != seen["backgrounds"]["dark"]


@pytest.mark.parametrize("name", ["format-1", "format-1-gpu-double", "format-1-simulation"])
def test_every_kind_of_run_can_be_shared_and_redacting_changes_no_figure(name, tmp_path):
    path = DATA / f"{name}.mcap"
    assert "<table>" in MARKDOWN.render(output_of("report", path, "--format", "markdown"))
    output_of("report", path, "--format", "html", "-o", tmp_path / "page")
    assert "<table>" in (tmp_path / "page").read_text()
    whole, redacted = report_of(path), report_of(path, "--redact")
    for key in ("ops", "spans", "modules", "memory", "gpu_time", "channels", "duration"):
        assert whole[key] == redacted[key]
    assert [each["is_target"] for each in whole["gpus"]] == [
        each["is_target"] for each in redacted["gpus"]
    ]
    assert not {each["uuid"] for each in whole["gpus"]} & {
        each["uuid"] for each in redacted["gpus"]
    }


@given(st.text("ab1 _*`[]()<>|\\&#@:/.!~-\n$w", min_size=1, max_size=12).filter(str.strip))
def test_any_name_stays_text_in_markdown(name):
    text = markdown_report.escaped(name)
    for source in (text, f"| {text} |\n| - |"):
        (inline,) = (each for each in MARKDOWN.parse(source) if each.type == "inline")
        assert [each.type for each in inline.children] == ["text"]
        shown = inline.children[0].content
        assert shown.replace("\u2060", "") == formatting.printable(name).strip()
        assert not any(each in shown for each in ("@a", "#1", "://", "www."))


def test_the_markdown_of_a_large_job_fits_a_comment(tmp_path):
    events = [
        event(f"op {i} {'x' * 60}", i + 1, 1, pid=pid) for pid in range(60) for i in range(20)
    ]
    (tmp_path / "trace").write_text(json.dumps(events))
    text = output_of("report", tmp_path / "trace", "--format", "markdown")
    assert (50_000 < len(text) < 65_536, text.endswith("</details>\n")) == (True, True)


def test_what_a_file_reveals_is_said_and_redacting_takes_it_out(tmp_path, cleanup):
    (folder := tmp_path / "home" / "zelda" / "secret plans").mkdir(parents=True)
    (folder / "hoarder.py").write_text(HOARDER)
    arguments = [sys.executable, folder / "hoarder.py", "--customer", "acme"]
    process = cleanup.enter_context(subprocess.Popen(arguments, stdout=subprocess.PIPE))
    cleanup.callback(process.kill)
    process.stdout.readline()
    with Recording(process.pid, "--full-command") as recording:
        recording.until(lambda report: "hoard" in by_name(report["functions"], "function"))
    events = {}
    for flags in ((), ("--redact",)):
        path = tmp_path / f"{len(flags)}.mcap"
        said = command("export", recording.path, "--format", "recording", "-o", path, *flags).stderr
        assert ("--redact leaves those out" in said) == (not flags)
        with input_file.opened(path) as reader:
            events[flags] = repr(list(reader.batches()))
    for secret in ("zelda", "plans", "acme", str(tmp_path), repr(socket.gethostname())):
        assert (secret in events[()], secret in events["--redact",]) == (True, False), secret
    assert by_name(report_of(path)["functions"], "function")["hoard"]["file"].endswith(
        "/hoarder.py"
    )


def test_redacting_keeps_apart_what_was_apart(tmp_path):
    names = ("GET /api/v1/users", "GET /api/v2/users", "/4/Relu_output_0")
    events = [
        event(name, 10 * i + 1, 5) for i, name in enumerate([*names, "load /home/zelda/a.bin"])
    ]
    events += [event(f"/data/{i}/model.py(1): f", 10 * i, i, cat="python_function") for i in (1, 2)]
    (tmp_path / "trace").write_text(json.dumps(events))
    report = report_of(tmp_path / "trace", "--redact")
    assert set(names) < by_name(report["ops"]).keys()
    assert (len(report["functions"]), "zelda" in json.dumps(report)) == (2, False)


def test_the_command_in_a_frame_of_py_spy_is_redacted(tmp_path):
    (tmp_path / "stacks").write_text('process 12:"python a.py --key=hunter2";main (a.py:3) 5\n')
    output_of(
        "export", tmp_path / "stacks", "--format", "folded", "--redact", "-o", tmp_path / "out"
    )
    assert (tmp_path / "out").read_text() == "process 12;main (a.py:3) 5\n"
