"""The rules about memory on made-up walks, and the account in recordings."""

import math

import pytest

from liveprof.analysis.analysis import Analysis
from liveprof.analysis.findings import findings_in
from liveprof.formats.recording.cursor import Cursor
from liveprof.formats.reports import json_report
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events import memory as m
from tests.support.files import reader_of, written
from tests.support.made_up import memory_scene, scene
from tests.support.made_up.memory_scene import SECOND, measurement, owner
from tests.support.made_up.scene import MIB, START


def first_finding(events_at, seconds, gap=3):
    analysis = Analysis.of(scene.batches(0))
    for second in range(0, seconds, gap):
        analysis.add(Batch.of(0, START + second * SECOND, events_at(second)))
        for finding in findings_in(analysis.snapshot()):
            return finding
    return None


@pytest.mark.parametrize(
    ("size", "seconds", "gap", "is_leak"),
    [
        (lambda t: t * MIB, 16, 3, True),
        (lambda t: t * 50_000, 300, 20, True),
        (lambda t: t // 50 * 100 * MIB, 300, 12, True),
        (lambda t: t * 5_000, 5000, 60, False),
        (lambda t: min(t, 8) * 100 * MIB, 300, 3, False),
        (lambda t: (1 - math.exp(-t / 15)) * 900 * MIB, 300, 3, False),
        (lambda t: t % 11 * 20 * MIB, 300, 3, False),
        (lambda t: (t > 20) * 500 * MIB, 300, 3, False),
    ],
    ids=["steady", "slow", "by epoch", "a log", "loaded", "filling", "sawtooth", "one jump"],
)
def test_an_owner_that_grows(size, seconds, gap, is_leak):
    finding = first_finding(lambda t: measurement({}, [owner("kept", int(size(t)))]), seconds, gap)
    assert (finding and finding.kind) == ("host-leak" if is_leak else None)


@pytest.mark.parametrize(
    ("tensors", "seconds", "is_leak"), [(0, 16, True), (60, 40, False), (60, 65, True)]
)
def test_a_heap_may_swell_for_a_while_as_tensors_come_and_go(tensors, seconds, is_leak):
    def events_at(second):
        retained = 9 * second * MIB
        return [
            *(e.Tick(SECOND, SECOND, 0), e.MemoryLevel(m.HOST, 0, tensors * MIB)),
            *(e.ProcessTimes(SECOND, SECOND), e.Resources(8, 8.0, 700 * MIB + retained)),
            *measurement({m.ARRAYS: 700 * MIB, m.ALLOCATOR_CACHE: retained}, []),
        ]

    finding = first_finding(events_at, seconds, gap=1)
    assert (finding and "the allocator retains" in finding.evidence) == (is_leak or None)


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"kind": m.OTHER_TENSORS}, "leak"),
        ({"kind": m.OTHER, "items": 1, "graph_nodes": 900}, "leak"),
        ({"kind": m.OTHER_TENSORS, "items": 1}, None),
        ({"kind": m.OTHER_TENSORS, "items": 5, "type": "dict"}, None),
        ({"kind": m.OTHER_TENSORS, "bound": 10**4}, None),
        ({"bound": 10**4}, None),
    ],
    ids=["tensors", "a summed loss", "a cache", "a cache in a dict", "bounded", "bounded arrays"],
)
def test_what_the_owner_is_decides(fields, kind):
    finding = first_finding(lambda t: measurement({}, [owner("kept", t * MIB, **fields)]), 30)
    assert (finding and finding.kind) == kind


@pytest.mark.parametrize(("size", "is_found"), [(2000 * MIB, True), (200 * MIB, False)])
def test_a_fork_that_copies_a_large_data_set(size, is_found):
    def events_at(time):
        rows = owner("dataset.rows", size, m.PYTHON, bytes=2 * time * MIB)
        return measurement({}, [rows], copied=(40 + 2 * time) * MIB)

    finding = first_finding(events_at, 30)
    assert bool(finding and "This fork copies `dataset.rows`" in finding.evidence) == is_found


@pytest.mark.parametrize(
    ("used", "maps_shm", "is_found"),
    [
        (lambda t: 55 + t % 2, True, True),
        (lambda t: 55, False, False),
        (lambda t: 10 + t % 3 * 12, True, False),
        (lambda t: 2 + 2 * t, True, True),
    ],
    ids=["nearly full", "filled by others", "batches come and go", "filling"],
)
def test_shm(used, maps_shm, is_found):
    def events_at(time):
        resources = e.Resources(2, None, MIB, shm_size=64 * MIB, shm_used=used(time) * MIB)
        return [e.ProcessTimes(SECOND, 0), resources, *measurement({}, [], maps_shm=maps_shm)]

    finding = first_finding(events_at, 15, gap=1)
    assert (finding and finding.kind) == ("shm-full" if is_found else None)


def memory_in(analysis):
    report = json_report.build(analysis.snapshot(), [])
    keys = ("memory_account", "owners", "peak", "findings")
    process = report["processes"][0]
    return [report[key] for key in keys], process["memory_measurement"], process["exit"]


def test_a_checkpoint_stands_for_all_the_measurements_before_it():
    whole = Analysis.of(memory_scene.batches(200))
    assert memory_in(Analysis.of(whole.checkpoint()))[0][:3] == memory_in(whole)[0][:3]


def test_a_recording_keeps_the_last_account_of_a_process_that_was_killed():
    cursor = Cursor(reader_of(written(memory_scene.killed())))
    cursor.seek(START + 99 * SECOND)
    assert memory_in(cursor.analysis) == memory_in(Analysis.of(memory_scene.killed()))
    assert memory_in(cursor.analysis)[2]["memory_limit"] == 4096 * MIB
