"""Tests the wheels that need venvs of their own: `python -m tests.other_engines FOLDER`."""

import os
import subprocess
import sys
import venv
from pathlib import Path

VENVS = {
    "mindspore": ["mindspore==2.10.0", "numpy<2"],
    "older": ["ctranslate2==4.5.0", "onnxruntime==1.22.1", "setuptools<80"],
    "oldest": ["ctranslate2==3.24.0", "onnxruntime==1.19.2", "setuptools<80", "numpy<2"],
}
TESTS = [
    f"tests/e2e/engines/test_{name}.py" for name in ("mindspore", "ctranslate2", "onnxruntime")
]


def python_in(folder, packages):
    if not folder.exists():
        venv.create(folder, with_pip=True)
    subprocess.run([folder / "bin" / "python", "-m", "pip", "install", "-q", *packages], check=True)
    return str(folder.absolute() / "bin" / "python")


if __name__ == "__main__":
    pythons = [python_in(Path(sys.argv[1], name), packages) for name, packages in VENVS.items()]
    env = os.environ | {"LIVEPROF_TEST_ENGINES": ":".join(pythons)}
    sys.exit(subprocess.run([sys.executable, "-m", "pytest", "-m", "", *TESTS], env=env).returncode)
