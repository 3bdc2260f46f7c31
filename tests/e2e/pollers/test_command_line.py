"""Only the words of a command line that are known to be no secret are kept."""

from tests.support.commands import Recording


def test_paths_are_those_that_the_process_sees_and_a_flag_keeps_all(start, tmp_path):
    (tmp_path / "config.yaml").touch()
    target = start("plain", "config.yaml", "--name", "hunter2", cwd=tmp_path)
    with Recording(target.pid) as default, Recording(target.pid, "--full-command") as full:
        pass
    assert default.report["processes"][0]["command"].endswith("plain.py config.yaml --name ***")
    assert full.report["processes"][0]["command"].endswith("config.yaml --name hunter2")
