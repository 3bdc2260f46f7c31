"""Installs the wheel with the lowest version of everything that `pyproject.toml` allows."""

import email
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tests.support.system import pythons

ROOT = Path(__file__).parents[2]
DEVELOPERS_EXTRAS = {"benchmark", "test", "transparency"}


def pip(*arguments):
    command = [sys.executable, "-m", "pip", *map(str, arguments)]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr


def oldest_python(allowed):
    expression = "'.'.join(map(str, sys.version_info[:3]))"
    found = {Version(pythons.answer_of(each, expression)): each for each in pythons.ALL}
    return found[min(SpecifierSet(allowed).filter(found))]


def lowest_versions(metadata, extras):
    """As constraints, which leaves it to pip to say which of them that Python needs."""
    for requirement in map(Requirement, metadata.get_all("Requires-Dist")):
        marker = str(requirement.marker)
        if "extra ==" in marker and not any(f'extra == "{each}"' in marker for each in extras):
            continue
        operators = {each.operator: each.version for each in requirement.specifier}
        if set(operators) != {"!="}:  # That only keeps out one release of an indirect dependency.
            assert ">=" in operators, f"{requirement} has no lower bound"
            yield f"{requirement.name}=={operators['>=']}"


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The folder that holds that installation's `python` and `liveprof`."""
    folder = tmp_path_factory.mktemp("lowest")
    pip("wheel", "--no-deps", "--no-build-isolation", "-w", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (each for each in archive.namelist() if each.endswith(".dist-info/METADATA"))
        metadata = email.message_from_bytes(archive.read(name))
    extras = sorted(set(metadata.get_all("Provides-Extra")) - DEVELOPERS_EXTRAS)
    (folder / "lowest.txt").write_text("\n".join(lowest_versions(metadata, extras)))

    python = oldest_python(metadata["Requires-Python"])
    subprocess.run([python, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    pip(
        *("--python", folder / "venv/bin/python", "install", "--no-compile"),
        *("-c", folder / "lowest.txt", f"{wheel}[{','.join(extras)}]"),
    )
    return folder / "venv/bin"


@pytest.fixture(autouse=True)
def _out_of_reach_of_the_source_tree(monkeypatch, tmp_path):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.chdir(tmp_path)
