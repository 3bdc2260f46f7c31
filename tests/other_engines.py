"""Tests the engines that need environments of their own: `python -m tests.other_engines FOLDER`.

With `--install NAME...`, it only makes those environments, and prints LIVEPROF_TEST_ENGINES.
"""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

VENVS = {
    "jax": ["jax==0.10.2", "pywhispercpp==1.5.1"],
    "older-jax": ["jax==0.7.2"],
    "mindspore": ["mindspore==2.10.0", "numpy<2"],
    "older": ["ctranslate2==4.5.0", "onnxruntime==1.22.1", "setuptools<80"],
    "oldest": ["ctranslate2==3.24.0", "onnxruntime==1.19.2", "setuptools<80", "numpy<2"],
}
FROM_CONDA = {"llama": ["python=3.12", "llama-cpp-python=0.3.16", "llama.cpp=*=cpu_mkl*"]}
TESTS = [
    f"tests/e2e/engines/test_{name}.py"
    for name in ("jax", "ggml", "mindspore", "ctranslate2", "onnxruntime")
]


def python_in(folder):
    python = folder.absolute() / "bin" / "python"
    if folder.name in FROM_CONDA:
        command = ["micromamba", "create", "-q", "-y", "-p", folder.absolute(), "-c", "conda-forge"]
        command += FROM_CONDA[folder.name]
    else:
        venv.create(folder, with_pip=True)
        command = [python, "-m", "pip", "install", "-q", *VENVS[folder.name]]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return str(python)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--install", nargs="+", choices=[*VENVS, *FROM_CONDA])
    options = parser.parse_args()
    names = options.install or [*VENVS, *FROM_CONDA]
    pythons = ":".join(python_in(options.folder / name) for name in names)
    if options.install:
        return print(pythons)
    env = os.environ | {"LIVEPROF_TEST_ENGINES": pythons}
    return subprocess.run([sys.executable, "-m", "pytest", "-m", "", *TESTS], env=env).returncode


if __name__ == "__main__":
    sys.exit(main())
