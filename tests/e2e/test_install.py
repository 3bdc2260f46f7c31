"""The package as users get it: built, installed, and run far from the checkout."""

import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

import liveprof
from tests.support.terminal import Terminal

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.timeout(600)


def run(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    shutil.copytree(ROOT / "liveprof", folder / "liveprof", ignore=shutil.ignore_patterns("*.so"))
    shutil.copytree(ROOT / "themes", folder / "themes")
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Everything"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from a git URL, with nothing on the PATH but git, and so with no system compiler."""
    folder = tmp_path_factory.mktemp("wheel")
    (folder / "git").symlink_to(shutil.which("git"))
    pip_wheel = (sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder)
    run("env", f"PATH={folder}", *pip_wheel, f"git+file://{repository}")
    (built,) = folder.glob("*.whl")
    return built


def python_without_liveprof(folder):
    """A venv that has all of our packages but liveprof and msgpack."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not re.search("liveprof|msgpack|__pycache__", path.name):
            (packages / path.name).symlink_to(path)
    python = folder / "bin" / "python"
    finds = "from importlib.util import find_spec as f; print(f('liveprof'), f('msgpack'))"
    assert run(python, "-I", "-c", finds) == "None None\n"
    return python


@pytest.mark.exhaustive
def test_the_installed_command_shows_a_distilgpt2_loop(wheel, start, tmp_path):
    venv.create(tmp_path / "viewer", symlinks=True)
    run(sys.executable, "-m", "pip", "--python", tmp_path / "viewer/bin/python", "install", wheel)
    target = start("generate", "forever", python=python_without_liveprof(tmp_path / "target"))
    with Terminal(tmp_path / "viewer/bin/liveprof", "attach", target.pid, cwd=tmp_path) as terminal:
        terminal.shows("aten::addmm", "aten::mm", "main", "→ model")
        terminal.press("2")
        terminal.shows("lm_head")
        terminal.press("q")
        assert terminal.exit_status() == 0
    assert (target.process.poll(), target.stderr) == (None, "")


@pytest.mark.exhaustive
def test_the_shim_needs_no_glibc_after_2_17(wheel):
    assert wheel.name.endswith("py3-none-manylinux_2_17_x86_64.whl")
    library = zipfile.ZipFile(wheel).read("liveprof/shim/libliveprof.so")
    assert max(int(minor) for minor in re.findall(rb"GLIBC_2\.(\d+)", library)) <= 17


def test_on_another_platform_the_wheel_is_pure(repository, tmp_path):
    program = (
        "import platform, sys; platform.machine = lambda: 'arm64'\n"
        "from hatchling.build import build_wheel; print(build_wheel(sys.argv[1]))"
    )
    name = run(sys.executable, "-c", program, tmp_path, cwd=repository).strip()
    assert name == f"liveprof-{liveprof.__version__}-py3-none-any.whl"
    assert not [
        each for each in zipfile.ZipFile(tmp_path / name).namelist() if each.endswith(".so")
    ]
