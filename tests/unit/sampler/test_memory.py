"""The pace of measurements, the division into kinds, and the lines that add to an owner."""

import os
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof.linux.resident import Resident
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import memory as m
from liveprof.sampler.memory import account, pace
from liveprof.sampler.memory.adding_lines import AddingLines
from liveprof.walker import library
from liveprof.walker.paths import Path
from liveprof.walker.walk import UsersCode

MIB = 1 << 20
SIZES = st.integers(0, 1 << 40)
KEYS = st.tuples(st.just(m.HOST), st.sampled_from(m.KINDS), st.sampled_from(library.Backing))


@given(st.builds(Resident, SIZES, SIZES, SIZES), st.dictionaries(KEYS, SIZES))
def test_the_parts_add_up_whatever_was_found(share, found):
    parts = account.parts_of(share, Counter(found), m.KINDS)
    assert sum(each.bytes for each in parts) == share.total
    assert min(each.bytes for each in parts) >= 0


def measurements(resident_at, cost, seconds):
    """The seconds at which a process is measured."""
    its_pace, times = pace.MeasuringPace(pace.USUAL_BUDGET, SECOND // 2, 0), []
    for now in range(0, seconds * SECOND, SECOND // 2):
        its_pace.allowance.accrue(0.0025, now)
        if its_pace.is_due(resident := resident_at(now / SECOND), now):
            its_pace.allowance.spend(cost)
            its_pace.note(resident, cost, now)
            times.append(now / SECOND)
    return times


def test_a_costly_walk_is_made_a_few_times_at_once_and_then_within_its_budget():
    times = measurements(lambda time: int(10_000 + time) * MIB, SECOND // 2, 7200)
    assert sum(each <= 20 for each in times) == pace.FREE_MEASUREMENTS
    assert len(times) / 2 / 7200 == pytest.approx(0.0025, rel=0.1)


def test_memory_that_stands_still_is_seldom_measured():
    assert len(measurements(lambda _: 500 * MIB, SECOND // 100, 600)) < 16


def test_a_surge_is_measured_though_the_budget_is_spent():
    times = measurements(lambda t: (1000 + int(t) + 2000 * (t >= 100)) * MIB, SECOND, 102)
    assert times[-1] == 100


SOURCE = """
import functools
results = []
def unused():
    results.append(2)
def train():
    print(results, "results.append(1)")
    results.append(1)  # results
    total += loss  # total
    self.cache[key]["x"] = 1  # self.cache
    rows = torch.cat([rows, new])  # rows
    self.jobs.put(1)  # self.jobs.queue
def evaluate():
    total += loss  # evaluate() → total
@functools.lru_cache(None)
def embed(): ...  # embed
"""


@pytest.mark.parametrize("line", [each for each in SOURCE.splitlines() if "#" in each])
def test_the_line_that_adds_to_an_owner(tmp_path, line):
    (file := tmp_path / "train.py").write_text(SOURCE)
    text = line.partition("# ")[2]
    path = Path(text, str(file), tuple(text.split()[-1].split(".")))
    found = AddingLines(os.getpid()).find(path, UsersCode([str(file)], {"train"}))
    assert found.number == SOURCE.splitlines().index(line) + 1


@pytest.mark.parametrize("content", [b"results.append(", b"\xff\0", b"(" * 10_000])
def test_source_that_cannot_be_parsed_has_no_line(tmp_path, content):
    (file := tmp_path / "train.py").write_bytes(content)
    assert not AddingLines(os.getpid()).find(
        Path("results", str(file), ("results",)), UsersCode([str(file)], {"train"})
    )
