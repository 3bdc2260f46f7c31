"""`diff`, on made-up runs."""

import dataclasses
import json
import random

import pytest

from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from tests.support.commands import by_name
from tests.support.files import command, output_of, refusal_of, saved
from tests.support.made_up import scene
from tests.support.made_up.scene import ADDMM, GELU, MIB, START, TICK

STEP = e.OpName(9, "step", "cpu", "step")


def noisy_run(seed, *, ticks=48, slowdown=1.0, calls=100, peak=50, steps=0):
    """Each tick's times are off by some 10%."""
    generator = random.Random(seed)
    yield from scene.batches(0)
    for index in range(1, ticks + 1):
        addmm, gelu = (round(each * generator.gauss(1, 0.1)) for each in (1e6 * slowdown, 2e5))
        events = [
            *(e.Tick(TICK, TICK, 0), STEP, e.MemoryLevel("cpu", MIB, peak * MIB)),
            *scene.calls(ADDMM, 0, calls, calls * addmm, addmm),
            *scene.calls(GELU, 0, 100, 100 * gelu, gelu),
            *(scene.calls(STEP.id, 0, steps, 0, 10**7) if steps else ()),
        ]
        yield scene.outside_tick(index)
        yield Batch.of(0, START + index * TICK, events)


@pytest.fixture
def pair(tmp_path):
    return lambda before, after: (saved(tmp_path / "a", before), saved(tmp_path / "b", after))


def diff(*arguments):
    finished = command("diff", *arguments, "--format", "json")
    return finished.returncode, json.loads(finished.stdout)


def verdicts(rows):
    return {row["name"]: row["verdict"] for row in rows}


@pytest.mark.parametrize("seed", range(8))
def test_noise_and_the_length_of_a_run_are_no_change(pair, seed):
    status, report = diff(*pair(noisy_run(seed), noisy_run(-seed - 99, ticks=30)), "--fail-over", 0)
    assert (status, report["failures"], report["differences"]) == (0, [], [])
    assert set(verdicts(report["ops"] + report["threads"]).values()) == {"same"}


def test_a_slower_op_is_named_and_fails_the_gate(pair):
    files = pair(noisy_run(1), noisy_run(2, slowdown=1.3))
    status, report = diff(*files, "--fail-over", "20%")
    assert verdicts(report["ops"]) == {"aten::addmm": "up", "aten::gelu": "same"}
    assert by_name(report["ops"])["aten::addmm"]["change"] == pytest.approx(0.3, abs=0.05)
    assert (status, "aten::addmm" in by_name(report["failures"])) == (1, True)
    assert diff(*files, "--fail-over", 50)[0] == diff(*files[::-1], "--fail-over", 1)[0] == 0
    assert "slower" in output_of("diff", *files)


def test_more_calls_a_step_show_by_step_but_not_by_call(pair):
    files = pair(noisy_run(1, steps=5), noisy_run(2, steps=5, calls=200))
    by_step, by_call = diff(*files)[1], diff(*files, "--per", "call")[1]
    assert (by_step["per"], verdicts(by_step["ops"])["aten::addmm"]) == ("step", "up")
    assert set(verdicts(by_call["ops"] + by_call["overall"]).values()) == {"same"}


def test_a_higher_peak_fails_the_gate(pair):
    status, report = diff(*pair(noisy_run(1), noisy_run(2, peak=75)), "--fail-over", 10)
    assert (status, [(row["name"], row["change"]) for row in report["failures"]]) == (
        1,
        [("peak", 0.5)],
    )


def with_process(batches, **fields):
    first, *rest = batches
    process = first[e.Process][0]._replace(**fields)
    return [dataclasses.replace(first, tables={**first.tables, e.Process: [process]}), *rest]


def test_differences_in_the_hosts_are_named(pair):
    other = with_process(noisy_run(2), host="gpu-8", settings=(("OMP_NUM_THREADS", "1"),))
    assert diff(*pair(noisy_run(1), other))[1]["differences"] == [
        {"name": "host", "before": "gpu-7", "after": "gpu-8"},
        {"name": "environment", "before": None, "after": "OMP_NUM_THREADS=1"},
    ]


def test_what_cannot_be_compared_is_refused(pair):
    files = pair(noisy_run(1), with_process(noisy_run(2), clock="cycles"))
    assert "different clocks" in refusal_of("diff", *files)
    assert "has no steps" in refusal_of("diff", files[0], files[0], "--per", "step")
    finished = command("diff", *pair(noisy_run(1), scene.batches(0)), "--fail-over", 5)
    assert (finished.returncode, "too few calls" in finished.stderr) == (2, True)


def test_the_gate_does_not_pass_over_an_op_that_took_anothers_place(pair):
    renamed = Batch.of(0, START + 48 * TICK, [e.OpName(ADDMM, "aten::slow_mm", "cpu")])
    files = pair(noisy_run(1), [*noisy_run(2, slowdown=5), renamed])
    finished = command("diff", *files, "--fail-over", 5)
    assert (finished.returncode, "Only one of them has" in finished.stderr) == (2, True)
