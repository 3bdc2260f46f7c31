"""llama.cpp and whisper.cpp need environments of their own: see `python -m tests.other_engines`."""

import os
import subprocess
from pathlib import Path

import pytest

from liveprof.analysis.model.basics import Period
from liveprof.selftest import engine_checks, tiny_llama
from tests.support.commands import by_name, calls
from tests.support.target import assert_passes_selftest, pythons_with
from tests.support.waiting import until
from tests.support.watching import Watching

BLOCKS = 4

on_llama = pytest.mark.parametrize("python", pythons_with("llama_cpp"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(tiny_llama.write(tmp_path_factory.mktemp("llama") / "model.gguf", blocks=BLOCKS))


def owners_of(report):
    return {row["path"]: row["bytes"] for row in report["owners"]}


@on_llama
@pytest.mark.parametrize("threads", ["1", "2"])
def test_each_node_and_token_is_counted_once(start, python, model, threads):
    target = start("llama_model", model, threads, python=python)
    unwatched, nodes = target("complete", 8, 5), target("own_nodes", 8, 5)
    with Watching(target.pid, budget=1) as watching:
        assert target("complete", 8, 5) == unwatched
    report = watching.report
    counted = calls(report)
    assert counted.pop("CPU graph") == 6
    assert counted == nodes
    (process,) = report["processes"]
    assert [process["prompt_tokens"], process["tokens"]] == target("own_tokens", 8, 5) == [8, 5]
    assert {row["name"]: row["calls"] for row in report["spans"]} == {"prompt": 1, "generation": 5}
    assert by_name(report["modules"])["blk.2.ffn_up"]["calls"] == 6
    assert target.finish() == (0, "")


@on_llama
def test_threads_that_share_one_core_spin_at_barriers(start, python, model):
    one_core = ("taskset", "-c", str(min(os.sched_getaffinity(0))))
    env = {"OMP_WAIT_POLICY": "active", "KMP_USE_YIELD": "0"}
    target = start("llama_model", model, "2", python=python, prefix=one_core, env=env)

    def spin_most_of_the_time(report):
        team = [row for row in report["threads"] if row["spinning"]]
        return len(team) == 2 and all(row["spinning"] > row["busy"] / 2 for row in team)

    with Watching(target.pid, budget=1) as watching:
        target.send("generate_for", 100)
        watching.until(spin_most_of_the_time)


@on_llama
def test_a_batch_of_several_sequences_and_one_that_fails(start, python, model):
    target = start("llama_model", model, "1", python=python)
    target("complete", 3, 0)
    with Watching(target.pid, budget=1) as watching:
        assert target("decode", [(0, 3), (1, 0), (1, 1), (1, 2), (1, 3)])
        assert target("decode", [(0, 4), (1, 4)])
        assert not target("decode", [(0, 99)])
    (process,) = watching.report["processes"]
    assert (process["prompt_tokens"], process["tokens"]) == (4, 3)


@on_llama
def test_shapes_are_as_numpy_writes_them(start, python, model):
    target = start("llama_model", model, "1", python=python)
    with Watching(target.pid) as watching:
        target("complete", 8, 0)
    (op,) = (
        each
        for each in watching.monitor.snapshot().processes[0].metrics[Period.TOTAL].ops
        if each.name == "SWIGLU"
    )
    assert {each.inputs[0] for each in op.inputs} <= {("float32", (8, 768)), ("float32", (768,))}
    assert op.inputs


@on_llama
def test_buffers_from_before_the_attach_are_in_the_account_until_freed(start, python, model):
    def cache_of(length):
        return pytest.approx(2 * BLOCKS * length * 256 * 2, rel=0.01)

    target = start("llama_model", model, "1", python=python)
    with Watching(target.pid, budget=1) as watching:
        target("complete", 2, 1)
        report = watching.until(lambda report: owners_of(report).get("(KV cache)") == cache_of(512))
        target("replace_context", 2048)
        watching.monitor.measure_memory()
        watching.until(lambda report: owners_of(report).get("(KV cache)") == cache_of(2048))
    account = {row["kind"]: row["bytes"] for row in report["memory_account"]}
    assert account["parameters"] == pytest.approx(Path(model).stat().st_size, rel=0.1)


@on_llama
def test_a_native_program_with_a_blas_backend(cleanup, python, model):
    command = [Path(python).with_name("llama-bench"), "-m", model, "-t", "1", "-r", "100000"]
    command += ["-p", "0", "-n", "0", "-pg", "64,8"]
    bench = cleanup.enter_context(
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    )
    cleanup.callback(bench.kill)
    until(lambda: "model.gguf" in Path(f"/proc/{bench.pid}/maps").read_text())
    with Watching(bench.pid, budget=1) as watching:
        watching.until(lambda r: "(weights)" in owners_of(r) and r["processes"][0]["prompt_tokens"])
    assert {"MUL_MAT", "BLAS graph"} <= calls(watching.report).keys()
    assert bench.poll() is None


@on_llama
def test_the_selftest(python):
    assert_passes_selftest(engine_checks.llama_tokens, python)


@pytest.mark.parametrize("python", pythons_with("pywhispercpp"))
def test_whisper(start, python, tmp_path):
    target = start("whisper_model", tmp_path, python=python)
    unwatched, runs = target("transcribe", 20)
    with Watching(target.pid, budget=1) as watching:
        assert target("transcribe", 20) == [unwatched, runs]
    report = watching.report
    assert report["processes"][0]["tokens"] == runs["decode"] > 0
    assert calls(report)["IM2COL"] == 2 * runs["encode"]
    assert {row["name"] for row in report["modules"]} == {"encoder", "decoder"}
    assert target.finish() == (0, "")
