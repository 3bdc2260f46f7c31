"""A notebook's lines have IPython's names. This is here because it needs a Jupyter kernel."""

from jupyter_client.manager import KernelManager

from tests.support.commands import Recording
from tests.support.files import exported, output_of
from tests.support.watching import Watching

CELL = """def grow():
    kept.append(torch.ones(512, 512))
    sum(range(2_000_000))
while True: grow(); del kept[20:]"""


def test_cells_are_named_by_their_number(cleanup, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    manager.start_kernel()
    cleanup.callback(manager.shutdown_kernel, now=True)
    client, pid = manager.client(), manager.provisioner.pid
    client.start_channels()
    cleanup.callback(client.stop_channels)
    client.wait_for_ready(120)
    client.execute("import torch; kept = []", reply=True, timeout=120)
    with Recording(pid) as recording, Watching(pid) as watching:
        client.execute(CELL)
        recording.until(lambda report: report["holdings"] and "grow" in str(report["functions"]))
        assert watching.monitor.source_line(0, "Cell In[2]", 3) == "sum(range(2_000_000))"
        assert "grow (Cell In[2], line " in output_of("dump", pid)
    assert "Cell In[2], line 2" in output_of("report", recording.path)
    assert "grow (Cell In[2], line 3)" in exported(recording.path, "folded", tmp_path).read_text()
