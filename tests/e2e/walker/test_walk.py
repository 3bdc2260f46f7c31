"""One walk at a time, of real heaps whose contents are known."""

import pytest

from liveprof.cpython.heap import UnreadableError
from liveprof.linux.resident import resident
from liveprof.walker.library import Backing, Flaw
from tests.support.system.pythons import each_python
from tests.support.target import Target
from tests.support.walks import MIB, bytes_of, owners_in, walk, walker_of


def mebibytes(owners, paths):
    return {path: owners[path].bytes / MIB for path in sorted(paths)}


@each_python
def test_every_way_to_keep_an_object_has_its_path(start, python):
    target = start("heap", python=python)
    expected = target("fill")
    result = walk(target.pid, is_full=True)
    owners = owners_in(result)
    large = [path for path, each in owners.items() if each.bytes > MIB]
    assert sorted(large) == sorted(expected)
    assert mebibytes(owners, large) == pytest.approx(dict(sorted(expected.items())), rel=0.02)
    bounds = {path: (each.items, each.bound) for path, each in owners.items() if each.bound}
    assert bounds == {"cached": (9, 50), "ring": (144, 500), "jobs.queue": (17, 40)}
    assert not result.flaws
    assert result.libraries.objects > 20_000


@each_python
def test_small_objects_are_charged_what_they_take(start, python):
    target = start("heap", python=python)
    grown = target("make_records", 100_000)
    records = owners_in(walk(target.pid))["records"]
    assert (records.items, records.bytes) == (100_000, pytest.approx(grown, rel=0.08))


def test_a_shuffled_list_and_an_ordered_dict(start):
    target = start("heap")
    target("make_records", 50_000)
    before = owners_in(walk(target.pid))["records"].bytes
    target("shuffle_records")
    grown = target("make_ordered", 300_000)
    owners = owners_in(walk(target.pid))
    assert owners["records"].bytes == before
    assert owners["ordered"].bytes == pytest.approx(grown, rel=0.15)


def test_many_tasks_an_unrelated_size_and_data_as_a_name(start):
    target = start("heap")
    target("keep_in_tasks")
    target("keep_beside_a_size")
    owners = owners_in(walk(target.pid))
    assert (owners["handle() → body"].bytes // MIB, owners["resizer.…"].bytes // MIB) == (20, 2)
    assert owners["resizer.history"].bound is None


def test_a_deep_chain_is_followed_to_its_end(start):
    target = start("heap")
    target("make_chain", 300_000)
    assert walk(target.pid).program.objects > 300_000


def test_a_walk_that_is_stopped_says_so(start):
    target = start("heap")
    target("make_records", 100_000)
    result = walk(target.pid, time_limit=1)
    assert (result.flaws, result.program.objects < 100_000) == (Flaw.TIME, True)


def test_untouched_memory_is_neither_counted_nor_brought_in(start):
    target = start("heap")
    target("reserve")
    before = resident(target.pid)
    untouched = owners_in(walk(target.pid, is_full=True))["untouched"]
    assert (untouched.size // MIB, untouched.bytes < 3 * MIB) == (200, True)
    assert resident(target.pid).total - before.total < MIB


def test_what_malloc_retains_in_each_of_its_arenas(start):
    target = start("heap")
    before = bytes_of(walk(target.pid), "allocator-cache")
    freed = target("free_every_other")
    target("free_every_other_in_a_thread")
    after = bytes_of(walk(target.pid), "allocator-cache")
    assert after - before == pytest.approx(2 * freed, rel=0.03)


def test_a_heap_that_changes_under_the_walk(start):
    target = start("heap")
    target("fill")
    target("keep_doing", "churn")
    walker = walker_of(target.pid)
    for _ in range(40):
        owners = owners_in(walker.walk(10**10, is_full=False, counts_only_copies=False))
        assert owners["plain.first"].bytes // MIB == 3
        assert max(each.size for each in owners.values()) < 20 * MIB


def test_a_process_that_has_gone_gives_no_result(start):
    target = start("heap")
    walker = walker_of(target.pid)
    target.finish()
    with pytest.raises((UnreadableError, OSError)):
        walker.walk(10**10, is_full=True, counts_only_copies=False)


@pytest.fixture(scope="module")
def filled():
    with Target("memory") as target:
        truth = target("fill")
        yield truth, walk(target.pid)


def test_tensors_are_of_their_kind_whichever_path_comes_first(filled):
    truth, result = filled
    truth["parameters"] += 4 * 129 * 128  # The target's own layer.
    assert {kind: bytes_of(result, kind) for kind in truth} == truth


def test_views_arrays_and_graphs_count_once_and_for_their_owner(filled):
    owners = owners_in(filled[1])
    expected = {
        "ev.all_logits": 40,
        "model": 24,
        "opt.state": 24,
        "model[3].seen": 9,
        "views": 5,
        "as_arrays": 10,
        "table": 11,
        "objects": 3,
        "losses": 20,
        "custom": 8,
        "offloaded": 4,
        "rows": 6,
    }
    large = [path for path, each in owners.items() if each.bytes > 2.5 * MIB]
    assert sorted(large) == sorted(expected)
    assert mebibytes(owners, large) == pytest.approx(dict(sorted(expected.items())), rel=0.02)
    assert (owners["ev.all_logits"].items, owners["losses"].graph_nodes >= 30) == (40, True)
    assert owners["untouched"].size // MIB == 300


def test_tensors_that_are_freed_under_the_walk_are_on_no_other_device(start):
    target = start("memory")
    target("keep_training")
    walker = walker_of(target.pid)
    for _ in range(60):
        found = walker.walk(10**10, is_full=False, counts_only_copies=False).program.found
        assert {device for device, _, _ in found} == {"cpu"}
        assert found["cpu", "gradients", Backing.ANONYMOUS] < MIB


def test_native_holders_mapped_weights_and_a_model_of_hugging_face(start, tmp_path):
    target = start("memory")
    target("script_a_module")
    target("map_weights", str(tmp_path / "weights.pt"))
    truth = target("fine_tune")
    walker = walker_of(target.pid)
    for is_full in (True, False):
        result = walker.walk(10**11, is_full=is_full, counts_only_copies=False)
        owners = owners_in(result)
        assert owners["(tensors of no variable)"].bytes == pytest.approx(16 * MIB, rel=0.02)
    assert result.program.found["cpu", "parameters", Backing.FILE] == 16 * MIB
    assert owners["gpt"].bytes == pytest.approx(truth["parameters"] + truth["gradients"], rel=0.02)
    truth["parameters"] += 16 * MIB
    assert {kind: bytes_of(result, kind) for kind in truth} == pytest.approx(truth, rel=0.005)
