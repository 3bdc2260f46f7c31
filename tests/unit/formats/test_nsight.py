"""Made-up exports of Nsight Systems."""

import contextlib
import gzip
import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.commands import by_name, calls
from tests.support.files import refusal_of, report_of, report_or_refusal

KERNEL, RUNTIME, MEMCPY = (
    f"CUPTI_ACTIVITY_KIND_{each}" for each in ("KERNEL", "RUNTIME", "MEMCPY")
)
FIRST, SECOND = (1 << 48 | pid << 24 for pid in (40, 41))
TABLES = {
    "StringIds": ("id, value", [(1, "cudaLaunchKernel_v7000"), (2, "gemm"), (3, "load")]),
    RUNTIME: (
        "start, end, globalTid, correlationId, nameId",
        [(10, 20, FIRST + 40, 7, 1), (10, 20, SECOND + 41, 7, 1)],
    ),
    KERNEL: (
        "start, end, globalPid, deviceId, streamId, correlationId, shortName",
        [(30, 130, FIRST, 0, 7, 7, 2), (30, 80, SECOND, 1, 7, 7, 2)],
    ),
    MEMCPY: ("start, end, globalPid, deviceId, copyKind", [(140, 150, FIRST, 0, 2)]),
    "NVTX_EVENTS": (
        "start, end, eventType, globalTid, text, textId",
        [
            (0, 25, 59, FIRST + 40, "aten::mm, seq = 3, op_id = 9", None),
            (-5, 25, 59, SECOND + 41, "mine", None),
            (1, 500, 60, FIRST + 40, None, 3),
            (2, None, 34, FIRST + 40, "a mark", None),
        ],
    ),
}


def export(path, tables=TABLES, script=""):
    path.unlink(missing_ok=True)
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA synchronous = OFF")
        for name, (columns, rows) in tables.items():
            database.execute(f"CREATE TABLE {name} ({columns})")
            places = ",".join("?" * len(columns.split()))
            database.executemany(f"INSERT INTO {name} VALUES ({places})", rows)
        database.executescript(script)
    return path


def test_each_process_has_its_own_launches_and_the_file_is_left_as_it_was(tmp_path):
    (folder := tmp_path / "in").mkdir()
    content = export(path := folder / "a?b#c", script="PRAGMA journal_mode = WAL").read_bytes()
    report = report_of(path)
    ops = by_name(report["ops"])
    assert [(ops[name]["pid"], ops[name]["gpu_self"]) for name in ("aten::mm", "mine")] == [
        (40, 100),
        (41, 50),
    ]
    kinds = {each["name"]: each["kind"] for each in report["spans"]}
    assert kinds == {"load": "span", "cudaLaunchKernel": "runtime", "Memcpy DtoH": "copy"}
    assert (report["duration"], report["complete"], report["start"]) == (505, True, None)
    assert (list(folder.iterdir()), path.read_bytes()) == ([path], content)
    path.write_bytes(gzip.compress(content))
    assert report_of(path) == report


@pytest.mark.parametrize("absent", TABLES)
def test_any_table_may_be_absent(tmp_path, absent):
    report = report_of(export(tmp_path / "e", {k: v for k, v in TABLES.items() if k != absent}))
    assert sum(op["total"] for op in report["ops"] if op["device"] != "cpu") == 150 * (
        absent != KERNEL
    )
    assert ("aten::mm" in calls(report)) == (absent != "NVTX_EVENTS")


def test_a_view_that_never_ends_is_not_read(tmp_path):
    endless = (
        "WITH RECURSIVE n(start) AS (SELECT 1 UNION ALL SELECT start + 1 FROM n) SELECT * FROM n"
    )
    script = f"DROP TABLE {KERNEL}; CREATE VIEW {KERNEL} AS {endless}"
    report = report_of(export(tmp_path / "e", script=script))
    assert "has no kernels" in report["processes"][0]["notices"][0]


def test_other_databases_cut_ones_and_crowded_ones_are_refused(tmp_path):
    path = tmp_path / "e"
    assert "no export of Nsight" in refusal_of("report", export(path, {"users": ("name", [])}))
    path.write_bytes(export(path).read_bytes()[:5000])
    assert "cut short or damaged" in refusal_of("report", path)
    rows = [(1, 2, tid, 0, 1) for tid in range(5000)]
    assert "4,096 threads" in refusal_of(
        "report", export(path, {RUNTIME: (TABLES[RUNTIME][0], rows)})
    )


values = (
    st.none()
    | st.integers(-(2**63), 2**63 - 1)
    | st.integers(0, 60)
    | st.text("a\0é")
    | st.binary()
)


@given(
    st.sampled_from(sorted(TABLES)), st.lists(st.lists(values, min_size=7, max_size=7), max_size=3)
)
def test_any_values_leave_the_other_rows_whole(scratch, name, rows):
    columns, own = TABLES[name]
    more = [row[: len(own[0])] for row in rows]
    report = report_or_refusal(export(scratch / "e", TABLES | {name: (columns, [*more, *own])}))
    assert by_name(report["ops"])["mine"]["calls"] == 1
