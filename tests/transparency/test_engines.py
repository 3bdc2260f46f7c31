"""torch.compile, JAX, llama.cpp and whisper.cpp give the same bits."""

import json
import sys

import pytest

from liveprof.selftest import tiny_llama
from tests.support.target import pythons_with, script_of
from tests.transparency import IS_FULL
from tests.transparency.ways import assert_transparent

pytestmark = pytest.mark.timeout(1200)
ROUNDS = 8 if IS_FULL else 1


def assert_same(python, target, call, *arguments):
    command = (str(ROUNDS), script_of(target), json.dumps(call), *arguments)
    assert {"distinct: 1", "forks: [7]"} <= assert_transparent("engines", *command, python=python)


@pytest.mark.parametrize("python", [sys.executable] * IS_FULL)
def test_torch_compile(python):
    assert_same(python, "compiled_model", ["train", 20], "inductor")


@pytest.mark.parametrize("python", pythons_with("jax"))
def test_jax(python):
    assert_same(python, "jax_model", ["train", 3])


@pytest.mark.parametrize("python", pythons_with("llama_cpp"))
def test_llama(python, tmp_path):
    assert_same(
        python, "llama_model", ["complete", 8, 4], tiny_llama.write(tmp_path / "m.gguf"), "2"
    )


@pytest.mark.parametrize("python", pythons_with("pywhispercpp") * IS_FULL)
def test_whisper(python, tmp_path):
    assert_same(python, "whisper_model", ["transcribe", 20], tmp_path)
