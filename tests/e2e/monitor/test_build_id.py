"""The id by which the two ends of ssh know that they are the same build."""

import subprocess
import sys
import zipfile
from pathlib import Path

from liveprof.monitor.hosts.ssh.build_id import build_id

BUILD_ELSEWHERE = (
    "import platform, sys; platform.machine = lambda: 'arm64'\n"
    "from hatchling.build import build_wheel; build_wheel(sys.argv[1])"
)


def id_of(folder):
    program = "from liveprof.monitor.hosts.ssh.build_id import build_id; print(build_id())"
    return subprocess.check_output([sys.executable, "-c", program], cwd=folder, text=True).strip()


def test_a_wheel_for_another_platform_agrees_with_the_checkout_until_its_source_changes(tmp_path):
    root = Path(__file__).parents[3]
    subprocess.run([sys.executable, "-c", BUILD_ELSEWHERE, tmp_path], cwd=root, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path)
    module = tmp_path / "liveprof" / "errors.py"
    module.write_bytes(module.read_bytes().replace(b"\n", b"\r\n"))  # As git does on Windows.
    assert id_of(tmp_path) == build_id()
    module.write_bytes(module.read_bytes() + b"# Another commit.\n")
    assert id_of(tmp_path) != build_id()
