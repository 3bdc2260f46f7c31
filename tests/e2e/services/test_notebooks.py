"""A real Jupyter kernel: watched from outside, and profiling itself."""

import pytest
from jupyter_client.manager import KernelManager

from liveprof.monitor.discovery.candidates import CandidateSearch
from tests.support.commands import LIVEPROF, Recording
from tests.support.files import exported, output_of
from tests.support.terminal import Terminal
from tests.support.watching import Watching

GROWING = """def grow():
    kept.append(torch.ones(512, 512))
    sum(range(2_000_000))
while True: grow(); del kept[20:]"""


class Kernel:
    def __init__(self, manager):
        self.pid, self.client = manager.provisioner.pid, manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(120)

    def shown_by(self, cell):
        """What the cell displays, each by its type of content."""
        messages = []
        reply = self.client.execute_interactive(cell, output_hook=messages.append, timeout=120)
        assert reply["content"]["status"] == "ok", reply["content"]
        return [each["content"]["data"] for each in messages if "data" in each["content"]]


@pytest.fixture
def kernel(cleanup, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("JPY_SESSION_NAME", "/srv/vision/train.ipynb")
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    manager.start_kernel()
    cleanup.callback(manager.shutdown_kernel, now=True)
    kernel = Kernel(manager)
    cleanup.callback(kernel.client.stop_channels)
    kernel.shown_by("import torch; kept = []")
    return kernel


def test_a_kernel_is_named_by_its_notebook_and_its_cells_by_their_numbers(kernel, tmp_path):
    search = CandidateSearch()
    (name,) = (each.notebook for each in search.look() if each.pid == kernel.pid)
    search.close()
    assert name.startswith("train.ipynb in vision/, ")
    with Terminal(*LIVEPROF, "attach", kernel.pid) as terminal:
        terminal.shows("train.ipynb in vision/, ", " old")
    with Recording(kernel.pid) as recording, Watching(kernel.pid) as watching:
        kernel.shown_by("1")
        kernel.shown_by("1")
        kernel.client.execute(GROWING)
        report = recording.until(
            lambda r: r["holdings"] and "grow" in str(r["functions"]) and len(r["marks"]) > 2
        )
        watching.until(lambda report: "In[4]" in str(report["functions"]))
        assert watching.monitor.source_line(0, "Cell In[4]", 3) == "sum(range(2_000_000))"
        assert "grow (Cell In[4], line " in output_of("dump", kernel.pid)
    assert [mark["label"] for mark in report["marks"]] == [f"Cell In[{n}]" for n in (2, 3, 4)]
    assert "Cell In[4], line 2" in output_of("report", recording.path)
    assert "grow (Cell In[4], line 3)" in exported(recording.path, "folded", tmp_path).read_text()


def test_a_profile_displays_itself(kernel):
    work = "with torch.profiler.record_function('<b>'): total = torch.ones(8).sum()"
    (shown,) = kernel.shown_by(f"import liveprof\nwith liveprof.profile() as p:\n    {work}")
    assert "aten::sum" in shown["text/plain"]
    assert ("&lt;b&gt;" in shown["text/html"], "<b>" in shown["text/html"]) == (True, False)
    assert kernel.shown_by("p") == [shown]
    assert not kernel.shown_by("def f():\n    with liveprof.profile(): pass\nf()")
    kernel.shown_by("%load_ext liveprof")
    (shown,) = kernel.shown_by("%%liveprof\nproduct = torch.ones(8).prod()")
    assert "aten::prod" in shown["text/plain"]
    assert kernel.shown_by("product.item()") == [{"text/plain": "1.0"}]
    failed = kernel.client.execute("%%liveprof\n1 / 0", reply=True, timeout=120)["content"]
    assert (failed["status"], failed["ename"]) == ("error", "ZeroDivisionError")
