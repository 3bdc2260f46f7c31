"""The stock wheel of CTranslate2, and any others named in LIVEPROF_TEST_ENGINES."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liveprof.engines import ctranslate2
from liveprof.formats.importers import ct2_table
from tests.support import models
from tests.support.commands import Recording, by_name, calls
from tests.support.files import output_of, report_of
from tests.support.target import pythons_with
from tests.support.watching import Watching

pytestmark = pytest.mark.timeout(600)
each_wheel = pytest.mark.parametrize("python", pythons_with("ctranslate2"))
TABLE = """\
 60.00%  60.00%  60.00% Gemm Awq    120.00ms
 20.00%  80.00%  80.00% Dense       40.00ms
 10.00%  90.00%  90.00% beam_search 20.00ms
"""


@each_wheel
@pytest.mark.parametrize("beam_size", [1, 3])
def test_translation(start, python, beam_size):
    target = start("translating", models.for_ctranslate2(models.T5), "1", "1", python=python)
    unwatched = target("translate", 2, 9, beam_size)
    with Recording(target.pid, "--exact") as recording:
        assert target("translate", 2, 9, beam_size) == unwatched
    report, counted = recording.report, calls(recording.report)

    # From the architecture. Memory's keys and values are only projected at the first step.
    steps, layers = 9, 6
    dense = 4 * layers + steps * (6 * layers + 1) + layers
    assert counted["Dense"] == counted["Gemm"] == dense
    assert counted["TransformerDecoderLayer"] == steps * layers
    assert counted["MultiHeadAttention"] == layers + 2 * steps * layers
    assert counted["RMSNorm"] == 2 * layers + 1 + steps * (3 * layers + 1)
    assert counted["beam_search" if beam_size > 1 else "greedy_search"] == 1
    assert report["processes"][0]["tokens"] == sum(len(tokens) for tokens, _ in unwatched) == 18

    modules = by_name(report["modules"])
    for layer in range(layers):
        ffn, dense = (modules[f"decoder0.layer{layer}.ffn0{end}"] for end in ("", ".dense1"))
        assert ffn["calls"] == dense["calls"] == steps
        assert ffn["total"] > dense["total"] == pytest.approx(dense["self"], abs=10)
    (memory,) = report["memory"]
    assert memory["allocations"] == memory["frees"] > 0
    assert "Gemm" in {row["op"] for row in report["op_memory"]}
    assert (report["dropped"], target.finish()) == (0, (0, ""))


@each_wheel
def test_a_reloaded_model_keeps_its_layers(start, python):
    target = start("translating", models.for_ctranslate2(models.T5), "1", "1", python=python)
    with Recording(target.pid) as once:
        target("translate", 1, 2)
    with Recording(target.pid) as thrice:
        for _ in range(3):
            target("reload")
            target("translate", 1, 2)
    expected = {layer["name"]: 3 * layer["calls"] for layer in once.report["modules"]}
    assert calls({"ops": thrice.report["modules"]}) == expected != {}


@each_wheel
@pytest.mark.exhaustive
def test_whisper(start, python):
    target = start("translating", models.for_ctranslate2(models.WHISPER), "1", "2", python=python)
    unwatched, error = target("transcribe"), target("fail")
    with Watching(target.pid) as watching:
        assert target("transcribe") == unwatched
        report = watching.until(lambda report: "WhisperReplica::generate" in calls(report))
        assert target("fail") == error is not None
    steps, counted = len(unwatched[0]), calls(report)
    assert report["processes"][0]["tokens"] == steps == counted["TransformerDecoder"]
    assert (counted["Conv1D"], counted["TransformerEncoderLayer"]) == (2, 4)
    assert counted["TransformerDecoderLayer"] == 4 * (steps + 1)  # Once more for the prompt.
    assert not any(thread["stack"] for thread in watching.report["threads"])
    (process,) = watching.monitor.snapshot().processes
    shaped = [row.tensor for row in process.activity if row.tensor.shape]
    assert any(each.op and each.dtype == "float32" and each.shape[-1] == 384 for each in shaped)


def test_replicas_are_grouped_with_their_teams(start):
    target = start("translating", models.for_ctranslate2(models.T5), "2", "2")

    def members(report):
        target("translate", 4, 1, 1, 2)
        threads = [each for each in report["threads"] if each["group"].startswith("replica")]
        return sorted((each["group"], each["name"]) for each in threads)

    teams = [(f"replica {n}", name) for n in (0, 1) for name in ("openmp", f"replica {n}")]
    with Watching(target.pid) as watching:
        watching.until(lambda report: members(report) == teams)


@pytest.mark.parametrize(("spins", "is_mostly_spinning"), [("infinite", True), ("0", False)])
def test_spinning_is_told_from_work(start, spins, is_mostly_spinning):
    # With MKL there is a second team, which would keep this one from spinning on two cores.
    env = {"GOMP_SPINCOUNT": spins, "CT2_USE_MKL": "0"}
    target = start("translating", models.for_ctranslate2(models.T5), "1", "2", env=env)
    with Watching(target.pid) as watching:
        target("translate", 16, 1)
        idle_from = watching.report["duration"]
        report = watching.until(lambda report: report["duration"] > 3 * idle_from)
    worker = by_name(report["threads"])["openmp"]
    assert worker["busy"] > 0
    assert (worker["spinning"] > worker["busy"] / 2) == is_mostly_spinning


def test_the_api_is_its_python_binding(start):
    target = start("translating", models.for_ctranslate2(models.T5), "1", "1")
    lines = target("profile_itself").splitlines()
    rows = [re.fullmatch(r"(.{6})% (.{6})% (.{6})% (.*) (\d+\.\d\d)ms", line) for line in lines]
    assert len({len(row[4]) for row in rows}) == 1
    assert {"Gemm", "Dense", "greedy_search"} <= {row[4].rstrip() for row in rows}
    times = [float(row[5]) for row in rows]
    assert times == sorted(times, reverse=True)
    assert sum(float(row[1]) for row in rows) == pytest.approx(float(rows[-1][3]), abs=0.2)
    assert float(rows[-1][3]) <= 100


def test_an_unknown_version_loses_only_tokens_and_shapes(start, monkeypatch):
    monkeypatch.setattr(ctranslate2, "KNOWN_VERSIONS", ((1, 0), (1, 1)))
    target = start("translating", models.for_ctranslate2(models.T5), "1", "1")
    with Watching(target.pid) as watching:
        target("translate", 1, 2)
    assert "does not know CTranslate2 4.9.4, so tokens are not counted" in watching.notices
    assert calls(watching.report)["TransformerDecoder"] == 2
    assert watching.report["processes"][0]["tokens"] is None


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode(),
        f"Loading the model\n\n{TABLE}\nDone\n".replace("\n", "\r\n").encode("utf-8-sig"),
        re.sub(" +", "\t", TABLE).encode("utf-16"),
        re.sub("(?m)^ ", "[info] ", TABLE).encode(),
    ],
    ids=["plain", "among other text", "tabs", "in a log"],
)
def test_its_own_table_opens_and_prints_the_same(tmp_path, content):
    (tmp_path / "table").write_bytes(content)
    assert output_of("report", tmp_path / "table", "--format", "ct2") == TABLE
    dense = by_name(report_of(tmp_path / "table")["ops"])["Dense"]
    assert [dense[key] for key in ("self", "total", "calls", "max")] == [4e7, 16e7, None, None]


def test_tables_add_up_and_compare_and_a_broken_row_is_counted(tmp_path):
    (tmp_path / "once").write_text(TABLE)
    (tmp_path / "twice").write_text(2 * TABLE + "  1.00%   1.00%  91.00% Ad")
    assert report_of(tmp_path / "twice")["problems"] == [
        "1 row could not be read: '1.00% 1.00% 91.00% Ad'."
    ]
    text = output_of("diff", tmp_path / "once", tmp_path / "twice")
    assert re.search(r"Self time a run.*Gemm Awq +cpu +120 ms +240 ms +\+100.0%", text, re.DOTALL)


@settings(max_examples=40)
@given(st.lists(st.from_regex(r"(-?[0-9.,]{1,5}% ){2,3}[a-c ]{1,3} [0-9.]{1,5}ms", fullmatch=True)))
def test_any_rows_give_a_report(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "rows.txt"
    path.write_text(TABLE + "\n".join(lines))
    assert ct2_table.recognises(path.read_bytes())
    assert all(op["self"] <= op["total"] for op in report_of(path)["ops"])
