"""Who is blamed in made-up dumps of the flight recorder, and which files are refused."""

import contextlib
import json
import os
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof.errors import LiveprofError
from liveprof.formats.importers import plain_pickle
from tests.support.files import refusal_of, report_of

GROUPS = {"0": [0, 1, 2, 3], "1": [0, 1], "2": [1, 2]}
PLAIN_DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=20,
)


def entry(group, sequence, name="all_reduce", state="started", size=4):
    return {
        "process_group": (group, "default_pg"),
        "profiling_name": f"nccl:{name}",
        "collective_seq_id": sequence,
        "state": state,
        "input_sizes": [[size]],
        "input_dtypes": ["Float"],
    }


def dump(*entries):
    config = {name: {"desc": "", "ranks": str(ranks)} for name, ranks in GROUPS.items()}
    return {"version": "2.10", "pg_config": config, "entries": [DONE, *entries]}


DONE, OPEN = entry("0", 1, state="completed"), entry("0", 2)


def saved(folder, dumps, encode=pickle.dumps):
    for rank, each in enumerate(dumps):
        if each:
            (folder / f"nccl_trace_rank_{rank}").write_bytes(encode(each))
    return folder


@pytest.mark.parametrize(
    ("dumps", "blamed"),
    [
        ([dump(OPEN), dump(OPEN), dump(), dump(OPEN)], [2]),
        ([dump(entry("1", 1)), dump(entry("2", 1)), dump(), dump(OPEN)], [2]),
        ([dump(OPEN), dump(entry("0", 2, "broadcast")), dump(OPEN), dump(OPEN)], [1]),
        ([dump(entry("0", 2, size=8)), dump(OPEN), dump(OPEN), dump(OPEN)], [0]),
        ([dump(OPEN), dump(entry("2", 1)), dump(OPEN), dump(OPEN)], [1]),
        ([dump(OPEN), dump(OPEN), dump(OPEN), None], [3]),
        ([dump(OPEN)] * 4, []),
        ([dump()] * 4, None),
    ],
    ids=[
        *("absent", "a chain of victims", "another op", "another shape", "another group"),
        *("no dump", "all have joined", "healthy"),
    ],
)
@pytest.mark.parametrize("encode", [pickle.dumps, lambda each: json.dumps(each).encode()])
def test_who_is_blamed(tmp_path, dumps, blamed, encode):
    (tmp_path / "train.log").write_text("step 1\n")
    found = report_of(saved(tmp_path, dumps, encode))["findings"]
    assert [each["ranks"] for each in found] == ([] if blamed is None else [blamed])


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pickle_that_names_a_function_is_refused_and_not_run(tmp_path, protocol):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    saved(tmp_path, [dump(MakesFolder())], lambda each: pickle.dumps(each, protocol))
    assert "names a class or a function" in refusal_of("report", tmp_path)
    assert not (tmp_path / "made").exists()


def test_a_cut_dump_and_two_of_one_rank_are_named(tmp_path):
    saved(tmp_path, [dump(OPEN)], lambda each: pickle.dumps(each)[:-30])
    assert "nccl_trace_rank_0 is a pickle that is cut short" in refusal_of("report", tmp_path)
    (saved(tmp_path, [dump(OPEN)]) / "older_0").write_bytes(pickle.dumps(dump()))
    assert "are both of rank 0" in refusal_of("report", tmp_path)


@given(PLAIN_DATA, st.integers(2, 5))
def test_plain_data_reads_as_it_was_pickled(data, protocol):
    assert plain_pickle.loads(pickle.dumps([data, data], protocol), "dump") == [data, data]


@given(PLAIN_DATA, st.integers(0), st.binary(max_size=4))
def test_a_damaged_pickle_raises_one_kind_of_error(data, position, damage):
    content = pickle.dumps(data)
    position %= len(content)
    with contextlib.suppress(LiveprofError):
        plain_pickle.loads(content[:position] + damage + content[position + 1 :], "dump")
