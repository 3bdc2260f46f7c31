"""Folded stacks, tables of kernels, the ranks of a job, and the files that are refused by name."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.commands import by_name, calls
from tests.support.files import command, exported, refusal_of, report_of, report_or_refusal
from tests.unit.formats.test_traces import event, notices, totals

FOLDED = "<module> (a.py:9);load (a.py:2);read 30\n<module> (a.py:9);step (a.py:5) 10\n"
KERNELS = [
    ["Step Id", "Name", "Type", "Accelerator Core", "Start Time(us)", "Duration(us)", "Device_id"],
    ["5", "Conv2D", "N/A", "AI_CORE", "1736405443897037.309\t", "52.081", "2"],
    ["5", "Conv2D", "N/A", "AI_CORE", "1736405443897193.712\t", "5.94", "2"],
]


def written(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (FOLDED, "utf-8"),
        (FOLDED.replace("\n", "\r\n\r\n"), "utf-16"),
        (f"My profile of 2024\n{FOLDED}", "utf-8-sig"),
    ],
)
def test_folded_stacks_give_shares_and_no_account_of_time(tmp_path, text, encoding):
    report = report_of(written(tmp_path / "f", text, encoding))
    shares = {row["function"]: row["total"] / report["duration"] for row in report["functions"]}
    assert shares == {"<module>": 1, "load": 0.75, "step": 0.25}
    assert (report["time_account"], report["findings"], report["complete"]) == ([], [], True)
    assert "only the shares are real" in notices(report)


names = st.text("abc:<>[]_é", min_size=1, max_size=4).map("f{}".format)


@given(
    st.dictionaries(
        st.lists(names, min_size=2, max_size=5).map(";".join), st.integers(1, 999), min_size=1
    )
)
def test_folded_stacks_are_exported_as_they_came(scratch, counts):
    lines = sorted(f"{stack} {count}" for stack, count in counts.items())
    (scratch / "exported").unlink(missing_ok=True)
    path = exported(written(scratch / "f", "\n".join(lines)), "folded", scratch)
    assert sorted(path.read_text().splitlines()) == lines


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("main;f 3 4\nmain;g 5 6\n", "two counts"),
        ("f;" * 1001 + "g 1\n", "1,000 frames"),
        ("main;f 0\n", "add up to 0"),
    ],
    ids=["a difference", "too deep", "empty"],
)
def test_folded_stacks_that_are_refused(tmp_path, text, cause):
    assert cause in refusal_of("report", written(tmp_path / "f", text))


def test_folded_stacks_are_compared_by_function(tmp_path):
    paths = written(tmp_path / "a", FOLDED), written(tmp_path / "b", FOLDED.replace(" 30", " 90"))
    rows = json.loads(command("diff", *paths, "--format", "json").stdout)["functions"]
    assert {row["name"]: row["change"] for row in rows} == {"load": 2, "step": 0}


def test_a_folded_line_that_was_cut_is_named(tmp_path):
    (problem,) = report_of(written(tmp_path / "f", f"{FOLDED}<module> (a.py:9);st"))["problems"]
    assert "line 3" in problem


@pytest.mark.parametrize(("separator", "mark", "case"), [(",", ".", str), (";", ",", str.upper)])
def test_a_table_of_kernels_as_it_is_saved_again(tmp_path, separator, mark, case):
    header, *rows = (separator.join(row).replace(".", mark) for row in KERNELS)
    report = report_of(
        written(tmp_path / "k", "\r\n".join(["Kernels", case(header), "", *rows]), "utf-8-sig")
    )
    assert (totals(report["ops"]), report["duration"]) == ({"Conv2D": (2, 58_021)}, 162_343)
    assert (report["ops"][0]["device"], report["complete"]) == ("npu:2", True)


def test_start_times_that_a_spreadsheet_has_rounded_are_refused(tmp_path):
    rows = [KERNELS[0], [*KERNELS[1][:4], "1.73641E+15", "52.081", "2"]]
    assert "has rounded" in refusal_of(
        "report", written(tmp_path / "k", "\n".join(map(",".join, rows)))
    )


@given(st.lists(st.text('09.-e"x', max_size=22), max_size=8))
def test_any_last_row_leaves_the_kernels_before_it(scratch, row):
    report = report_or_refusal(written(scratch / "k", "\n".join(map(",".join, [*KERNELS, row]))))
    assert report is None or calls(report)["Conv2D"] == 2


def trace(path, start=10, rank=None):
    header = {} if rank is None else {"distributedInfo": {"rank": rank}}
    return written(
        path, json.dumps({**header, "traceEvents": [event("op", start, 5 + (rank or 0))]})
    )


def test_a_rank_is_in_the_trace_or_else_in_its_name(tmp_path):
    trace(tmp_path / "job" / "rank0.json", rank=7)
    trace(tmp_path / "job" / "a-RANK_2.json", start=10**9)
    written(tmp_path / "job" / "config.json", '{"lr": 1}')
    report = report_of(tmp_path / "job")
    assert [each["rank"] for each in report["processes"]] == [2, 7]
    assert report["duration"] == 12_000
    assert "as if they began together" in notices(report)


def test_the_file_of_a_rank_that_has_crashed_is_named(tmp_path):
    trace(tmp_path / "job" / "rank0.json")
    written(tmp_path / "job" / "rank1.json", "")
    (problem,) = report_of(tmp_path / "job")["problems"]
    assert problem.startswith("rank1.json is left out")


def test_ascends_folders_open_as_a_job(tmp_path):
    for rank in (0, 1):
        folder = tmp_path / f"host_{900 - rank}_ascend_pt"
        trace(folder / "ASCEND_PROFILER_OUTPUT" / "trace_view.json")
        written(folder / f"profiler_info_{rank}.json", "{}")
    for paths in ([tmp_path], tmp_path.glob("host*")):
        assert [each["rank"] for each in report_of(*paths)["processes"]] == [0, 1]


def test_traces_that_are_not_of_one_job_are_refused(tmp_path):
    before, after = (trace(tmp_path / name) for name in ("run1.json", "run2.json"))
    assert "liveprof diff" in refusal_of("report", before, after)
    assert "both of rank 3" in refusal_of("report", trace(before, rank=3), trace(after, rank=3))


def test_no_trace_of_a_job_is_written_over(tmp_path):
    paths = [trace(tmp_path / f"{rank}.json", rank=rank) for rank in (0, 1)]
    assert command("report", tmp_path, "-o", paths[1], "--force").returncode == 1
    assert by_name(report_of(paths[1])["ops"])["op"]["total"] == 6000


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b"NVIDIA Tegra Profiler Report 2024", "nsys export --type sqlite"),
        (b"NVR\0\x02", "ncu --import"),
        (b"PERFILE2h\0", "stackcollapse-perf.pl"),
        (b"memray\0\x0b", "memray flamegraph"),
        (b"\x04\x22\x4d\x18\x40", "memray flamegraph"),
        (b"\n\x85\x07\x08\x01\x12\x09/host:CPU\x1a", "xplane"),
        (b"\n\x85\x07\x12\x0d/device:GPU:0\x1a", "xplane"),
        (b"\n\x04\x40\x01\x50\x02" * 30, "traceconv json"),
        (b'{"$schema":"https://www.speedscope.app/file-format-schema.json"}', "--format raw"),
    ],
)
def test_well_known_files_are_refused_by_name(tmp_path, content, advice):
    (tmp_path / "file").write_bytes(content)
    assert advice in refusal_of("report", tmp_path / "file")
