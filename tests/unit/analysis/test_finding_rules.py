"""The edges of the rules, on made-up histories that would take long to live through."""

import math
import random
from dataclasses import replace

import pytest

from liveprof.analysis.analysis import Analysis
from liveprof.analysis.findings import findings_in
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events import stacks as s
from tests.support.files import output_of, report_of, saved
from tests.support.made_up import gpu_scene, scene, stack_scene
from tests.support.made_up.scene import ADDMM, CLONE, MIB, START, TICK, SceneFeed
from tests.support.screens import drive


def kinds_seen(events_at, seconds):
    """The first second at which each kind of finding holds."""
    analysis, seen = Analysis.of(scene.batches(0)), {}
    for tick in range(1, 2 * seconds + 1):
        events = [e.Tick(TICK, TICK, 0), e.MemoryLevel("cpu", 0, 0), *events_at(tick / 2)]
        analysis.add(Batch.of(0, START + tick * TICK, events))
        for finding in findings_in(analysis.snapshot()) if tick % 4 == 0 else ():
            seen.setdefault(finding.kind, tick // 2)
    return seen


@pytest.mark.parametrize(
    ("held", "age", "by"),
    [
        (lambda t: t * MIB, lambda t: t, 16),
        (lambda t: t * MIB + int(2 * t) % 3 * 2 * MIB, lambda t: t, 20),
        (lambda t: t * 20_000, lambda t: t, 64),
        (lambda t: (1 + t // 10) * 50 * MIB, lambda t: t, 64),
        (lambda t: t * 10 * MIB, lambda t: 0.1, 250),
        (lambda t: min(t, 10) * 100 * MIB, lambda t: t, None),
        (lambda t: (1 - math.exp(-t / 15)) * 900 * MIB, lambda t: t, None),
        (lambda t: 500 * MIB, lambda t: min(t, 60), None),
        (lambda t: (t + 30) % 40 * MIB * (4 if t < 10 else 1), lambda t: (t + 30) % 40, None),
        (lambda t: t % 100 * 10 * MIB, lambda t: 0.1, None),
    ],
    ids=[
        *("steady", "noisy", "slow", "long steps", "ever larger copies"),
        *("bounded", "filling", "full queue", "freed by each request", "key-value cache"),
    ],
)
def test_leak(held, age, by):
    def events_at(time):
        yield from scene.calls(ADDMM, 0, 10, 10**7, 10**6)
        yield e.AllocationSite(
            CLONE, 1, "cpu", 9, int(held(time)), int(age(time) * 1e9), None, None
        )

    seen = kinds_seen(events_at, by or 260)
    assert list(seen) == (["leak"] if by else [])


@pytest.mark.parametrize(
    ("pace", "fires"),
    [
        (lambda t: 1 if t < 30 else 2, True),
        (lambda t: 1 + t / 30 if t < 30 else 30, True),
        (lambda t: 1, False),
        (lambda t: 5 if t < 8 else 1, False),
        (lambda t: 0.3 if t % 30 >= 22 else 1, False),
        (lambda t: 4 if 30 < t < 32 else 1, False),
        (lambda t: 1 + t % 40 / 40, False),
    ],
    ids=[
        *("doubled", "a leap after a drift"),
        *("steady", "warm-up", "evaluation", "a hiccup", "growing sequences"),
    ],
)
def test_slowdown(pace, fires):
    generator = random.Random(0)

    def events_at(time):
        each = round(10**6 * pace(time) * generator.lognormvariate(0, 0.1))
        return scene.calls(ADDMM, 0, 100, 100 * each, each)

    seen = kinds_seen(events_at, 90)
    assert (list(seen), seen.get("slowdown", 36) <= 38) == (["slowdown"] * fires, True)


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (2 * 10**6, 4 * 10**6, "aten::addmm slowed with it"),
        (10**4, 4 * 10**6, "aten::addmm became large then"),
        (2 * 10**6, 2 * 10**6, "No large op slowed with it"),
    ],
)
def test_a_slower_step_names_the_op_behind_it(before, after, said):
    analysis, step = Analysis.of(scene.batches(0)), e.OpName(9, "step", "cpu", "step")
    for tick in range(1, 60):
        each, steps = (before, 100) if tick < 40 else (after, 50)
        events = [e.Tick(TICK, TICK, 0), step, *scene.calls(step.id, 0, steps, 0, TICK // steps)]
        events += scene.calls(ADDMM, 0, steps, steps * each, each)
        analysis.add(Batch.of(0, START + tick * TICK, events))
    (finding,) = findings_in(analysis.snapshot())
    assert finding.evidence.startswith("step has been 2.0 times slower")
    assert said in finding.evidence


@pytest.mark.parametrize(
    ("setting", "are_regions_seen", "fires"),
    [
        (("OMP_WAIT_POLICY", "ACTIVE"), True, True),
        (("GOMP_SPINCOUNT", "infinite"), True, True),
        (("GOMP_SPINCOUNT", "0"), True, False),
        (("OMP_NUM_THREADS", "4"), True, False),
        (("OMP_WAIT_POLICY", "active"), False, False),
    ],
)
def test_a_team_with_no_known_work_only_spins_if_told_to(setting, are_regions_seen, fires):
    outside, probes = scene.opening(probes=[e.Engine("ctranslate2", "4.9.4")])
    outside.tables[e.Process] = [outside[e.Process][0]._replace(settings=(setting,))]
    analysis = Analysis.of([outside, probes])
    roles = [e.ThreadRole(4182, 0, 4182)] * are_regions_seen
    for tick in range(1, 20):
        analysis.add(scene.outside_tick(tick))
        analysis.add(Batch.of(0, START + tick * TICK, [e.Tick(TICK, TICK, 0), *roles]))
    said = [each.evidence for each in findings_in(analysis.snapshot()) if each.kind == "spinning"]
    assert ["burn about 1.0 cores" in each for each in said] == [True] * fires


@pytest.mark.parametrize("delay", [0, 20], ids=["together", "one after another"])
def test_only_processes_that_were_alive_together_starve_each_other(delay):
    streams = [
        [
            replace(batch, time=batch.time + source * delay * TICK)
            for batch in scene.batches(20, source, 4182 + source)
        ]
        for source in range(8)
    ]
    findings = findings_in(Analysis.of(scene.in_order(*streams)).snapshot())
    said = [each.evidence for each in findings if each.kind == "starvation"]
    assert ["In 8 processes together" in each for each in said] == [True] * (not delay)


def kinds_with_gpu(**fields):
    snapshot = Analysis.of(scene.in_order(scene.batches(), gpu_scene.batches(**fields))).snapshot()
    return {each.kind for each in findings_in(snapshot) if each.kind.startswith("gpu")}


def test_a_gpu_at_its_power_cap_under_full_load_is_healthy():
    assert kinds_with_gpu(utilization=1.0, throttles=("power cap",), sm_clock=1850) == set()
    assert kinds_with_gpu(utilization=1.0, throttles=("power cap",), sm_clock=1100) == {
        "gpu-throttled"
    }
    assert kinds_with_gpu(utilization=0.0) == set()


@pytest.mark.parametrize(("neighbors", "count"), [((77, 77, 77), 1), ((77, 77, 88), 2)])
def test_a_noisy_neighbor_is_named_once_for_all_that_it_holds_up(neighbors, count):
    analysis = Analysis.of(b for n in range(3) for b in scene.opening(n, pid=5000 + n))
    for tick in range(1, 21):
        for source, neighbor in enumerate(neighbors):
            events = [
                *(e.ProcessTimes(TICK, TICK // 4), e.Resources(8, 8.0, MIB)),
                e.ThreadTimes(4182, TICK // 4, TICK // 2, 12, 3, "R"),
                e.Neighbor(neighbor, "ffmpeg", 1.0),
            ]
            analysis.add(Batch.of(source, START + tick * TICK, events))
    found = [each for each in findings_in(analysis.snapshot()) if each.kind == "noisy-neighbor"]
    assert len(found) == count
    assert f"(pid 77) takes 1.0. That holds up {3 - count} more" in found[0].evidence


def test_findings_are_in_reports_and_only_from_when_they_hold(tmp_path):
    path = saved(tmp_path / "run.mcap", scene.batches())
    (finding,) = report_of(path)["findings"]
    assert finding["evidence"].startswith("aten::clone at serve.py:88 keeps 6.00 MiB/s on cpu")
    assert "leak: aten::clone" in output_of("report", path)
    assert report_of(path, "--to", "10")["findings"] == []


def test_a_baseline_adds_the_change_to_the_tables():
    slower = [e.Tick(TICK, TICK, 0), *scene.calls(scene.GELU, 0, 144, 154_000_000, 96_000)]
    later = [scene.inside_tick(41), Batch.of(0, START + 41 * TICK, slower)]
    _, ops, allocation_sites, cleared = drive(
        SceneFeed(scene.batches()), "2 b", later, "4 tab", "2 b"
    )
    assert "+48%" in next(line for line in ops.splitlines() if "gelu" in line)
    assert ("base +00:20" in ops, "+3.00 MiB" in allocation_sites, "change" in cleared) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("stack", "kinds"), [(stack_scene.TOKENIZE, ["gc-pause"]), (s.NO_FRAMES, [])]
)
def test_the_collections_of_an_exiting_python_are_no_finding(stack, kinds):
    def events_at(time):
        yield from stack_scene.DEFINITIONS
        yield s.SampleRounds(TICK, 25, 25, 0, 0, 0)
        yield s.StackTime(4182, stack, s.COLLECTING, TICK // 4)

    assert list(kinds_seen(events_at, 8)) == kinds
