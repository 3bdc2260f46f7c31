"""Simulators' traces, tables and logs."""

import contextlib
import shutil
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof.errors import LiveprofError
from liveprof.formats import input_file
from liveprof.formats.importers.simulators import address_trace, onnxim_log
from liveprof.formats.importers.stream import Stream
from liveprof.monitor.recording.player import Player
from tests.support.commands import by_name
from tests.support.files import refusal_of, report_of
from tests.support.waiting import until

TABLE = [
    ["id", "name", "address", "size"],
    [1, "weights", 0x1A000, 4096],
    [2, "layer out", 0x1B000, 1024],
]
TRACE = [
    ["cycle", "event", "access", "address", "core", "channel"],
    [10, "push", "read", 0x1A000, 0, 1],
    [11, "push", "read", 0x1AFE0, 0, 0],
    [12, "push", "write", 0x1B020, 1, 1],
    [13, "push", "write", 0x1B400, 1, 1],
    [20, "pop", "read", 0x1A000, 0, 1],
]
EXPECTED = {"weights": (2, 0), "layer out": (0, 1), "unmapped": (0, 1)}
LOG = """\
[2026-01-01 00:00:00.000] [info] ======Start Simulation=====
[2026-01-01 00:00:00.000] [info] Start layer conv
[2026-01-01 00:00:00.000] [info] Layer conv finish at 700
[2026-01-01 00:00:00.000] [info] Total compute time 690
[2026-01-01 00:00:00.000] [info] Start layer gemm
"""
END_OF_LOG = """\
[2026-01-01 00:00:00.000] [info] Layer gemm finish at 1000
[2026-01-01 00:00:00.000] [info] Total compute time 300
[2026-01-01 00:00:00.000] [info] Simulation Finished at 1001 cycle 1 us
"""


def requests(report):
    return {
        row["name"].lower(): (row["dram_reads"], row["dram_writes"]) for row in report["tensors"]
    }


def cycles(report):
    return {op["name"]: op["total"] for op in report["ops"]}


@pytest.fixture(scope="module")
def report_on(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def report_on(trace, table=None, command=report_of):
        for name, text in (("trace", trace), ("table", table or "")):
            (folder / name).write_bytes(text.encode())
        return command(folder / "trace", *(("--allocations", folder / "table") if table else ()))

    return report_on


def refusal(*arguments):
    return refusal_of("report", *arguments)


def test_scalesims_padding_and_prefetch(tmp_path):
    for layer in ("layer0", "layer1"):
        (tmp_path / layer).mkdir()
        (tmp_path / layer / "IFMAP_DRAM_TRACE.csv").write_text(
            "-5.0,0.0,1.0,2.0\n-4.0,3.0,1.0,1.0\n"
        )
        (tmp_path / layer / "OFMAP_DRAM_TRACE.csv").write_text("15.0,7.0,-1.0\n")
    report = report_of(tmp_path)
    assert (requests(report)["layer1.ifmap"], requests(report)["layer1.ofmap"]) == ((4, 0), (0, 1))
    assert cycles(report) == {"layer0": 20, "layer1": 20}
    assert report["problems"][0] == "layer0 has no trace of its filter."


@pytest.fixture
def scalesim_run(tmp_path):
    """Its input has the words 0, 1 and 2, of which the 1 looks like padding."""
    (tmp_path / "layer0").mkdir()
    traces = {"IFMAP": "0.0,2.0,1.0\n1.0,0.0,-1.0\n2.0,-1.0,1.0\n", "FILTER": "0.0,70.0,71.0\n"}
    for name, text in {**traces, "OFMAP": "8.0,90.0,91.0\n9.0,92.0,93.0\n"}.items():
        (tmp_path / "layer0" / f"{name}_DRAM_TRACE.csv").write_text(text)
    (tmp_path / "DETAILED_ACCESS_REPORT.csv").write_text(
        "LayerID, DRAM IFMAP Reads, DRAM OFMAP Stop Cycle,\n0, 3, 9.0,\n"
    )
    return tmp_path


def test_scalesims_report_tells_a_word_from_padding(scalesim_run):
    report = report_of(scalesim_run)
    assert (requests(report)["layer0.ifmap"], report["problems"]) == ((3, 0), [])


@pytest.mark.parametrize("kept", ["8.0,90.0,91.0\n", "8.0,90.0,91.0\n9.0,9", ""])
def test_a_cut_trace_of_scalesim_is_called_so(scalesim_run, kept):
    (scalesim_run / "layer0" / "OFMAP_DRAM_TRACE.csv").write_text(kept)
    assert "OFMAP_DRAM_TRACE.csv was cut short" in report_of(scalesim_run)["problems"][-1]


def test_a_trace_of_scalesim_with_decimal_commas(scalesim_run):
    path = scalesim_run / "layer0" / "OFMAP_DRAM_TRACE.csv"
    path.write_text(path.read_text().replace(",", ";").replace(".", ","))
    report = report_of(scalesim_run)
    assert (requests(report)["layer0.ofmap"], report["problems"]) == ((0, 4), [])


def test_a_missing_layer_of_scalesim_is_named(scalesim_run):
    with (scalesim_run / "DETAILED_ACCESS_REPORT.csv").open("a") as file:
        file.write("1, 5, 20.0,\n")
    assert report_of(scalesim_run)["problems"] == ["The run has no DRAM traces of 'layer1'."]


@pytest.mark.parametrize(
    ("log", "problem"),
    [
        (LOG + END_OF_LOG.replace("at 1000", "at 1e3"), "line 6: "),
        (LOG + "\0" * 40 + END_OF_LOG[70:], "1 line of the log could not be read"),
        (LOG + END_OF_LOG.split("\n", 2)[2], "no end for the layers 'gemm'"),
        ((LOG + END_OF_LOG) * 2, "Line 9 starts a second simulation"),
    ],
    ids=range(4),
)
def test_what_a_log_lacks_is_named(report_on, log, problem):
    report = report_on(log)
    assert (cycles(report)["conv"], problem in " ".join(report["problems"])) == (690, True)


@st.composite
def as_people_save(draw, rows):
    order = draw(st.permutations(range(len(rows[0]))))
    separator, ending = draw(st.sampled_from(",;\t| ")), draw(st.sampled_from(["\n", "\r\n"]))
    case = draw(st.sampled_from([str.lower, str.upper, str.title]))
    address = draw(st.sampled_from(["{:d}", "{:#x}", "{:x}", "0x{:016X}"]))

    def cell(value):
        text = address.format(value) if type(value) is int and value > 9999 else str(value)
        return case(f'"{text}"' if " " in text else text)

    lines = [separator.join(cell(row[index]) for index in order) for row in rows]
    lines.insert(draw(st.integers(0, len(lines))), draw(st.sampled_from(["", separator * 3])))
    title = draw(st.sampled_from([[], ["DRAM dump of run 3"], ["# made on 2026-01-01", ""]]))
    return draw(st.sampled_from(["", "\ufeff"])) + ending.join(title + lines) + ending


@given(as_people_save(TRACE), as_people_save(TABLE))
def test_files_as_people_save_them_read_like_clean_ones(report_on, trace, table):
    report = report_on(trace, table)
    assert (requests(report), report["problems"], report["duration"]) == (EXPECTED, [], 20)
    assert by_name(report["spans"])["read"]["max"] == 10


def plain(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("trace", "clock", "duration"),
    [
        ("0x1A000 READ 30\n0x1AFE0\tREAD  31\n0x1B020 WRITE 40\n0x1B400 WRITE 44\n", "cycles", 44),
        ("1A000 READ 30\n1AFE0 READ 31\n1B020 WRITE 40\n1B400 WRITE 44\n", "cycles", 44),
        ("LD 0x1A000\nLD 110560\nST 0x1B020\nST 0x1B400\n", "index", 4),
    ],
    ids=["DRAMsim3", "DRAMsim3's own", "Ramulator"],
)
def test_the_traces_of_memory_simulators(report_on, trace, clock, duration):
    report = report_on(trace, plain(TABLE))
    assert (requests(report), report["clock"], report["duration"]) == (EXPECTED, clock, duration)
    assert report["tensors"][0]["dram_read_bytes"] is report["processes"][0]["in_flight"] is None
    assert requests(report_on(trace)) == {"unmapped": (2, 2)}


@pytest.mark.parametrize(
    ("trace", "duration"),
    [
        (
            "# A\n0:\tread\t0x1a000\n5: read 1afe0\n9: write 0x1b020 0xff\n70: write 0x1b400",
            70,
        ),
        (
            "0:;(32);READ;0x1a000\r\n5:;(32);READ;0x1afe0\r\n9:;(8);WRITE;0x1b020\r\n70:;(8);WRITE;0x1b400",
            70,
        ),
        ("3 106496 110624\r0 110560 111616\r", 4),
        ("9 0x1a000 R\n2 0x1afe0 R\n7 0x1b020 W\n0 0x1b400 W\n", 4),
        ("0x1a000 P_LOCK_WR 1\n0x1afe0 P_LOCK_RD 2\n0x1b020 BOFF 3\n0x1b400 P_MEM_WR 9\n", 9),
        (
            f"0x1a000 read 1\n0x1afe0 read 2\n0x1b020 write 3 {'0f' * 32}\n0x1b400 write 9\n",
            9,
        ),
    ],
    ids=["DRAMSys", "DRAMSys with lengths", "instructions", "unfiltered", "k6", "misc"],
)
def test_the_traces_that_are_no_plain_table(report_on, trace, duration):
    report = report_on(trace, plain(TABLE))
    assert (requests(report), report["duration"], report["complete"]) == (EXPECTED, duration, True)


def test_a_table_of_numbers_with_a_header_is_not_taken_for_instructions(report_on):
    report = report_on("cycle address is_write\n80 0x1040 1\n10 0x1080 0\n")
    assert (requests(report), report["duration"]) == ({"unmapped": (1, 1)}, 80)


def test_the_cycles_of_a_relative_trace_of_dramsys_add_up(tmp_path):
    (tmp_path / "a.rstl").write_text("10: read 0x0\n5: read 0x40\n5: write 0x80\n")
    assert report_of(tmp_path / "a.rstl")["duration"] == 20


def test_ramulators_vectors_give_channels_and_a_wrong_one_is_named(report_on):
    report = report_on("R 1,0,3,2,9000,5\nW 0,0,3,2,9000,5\nR 1,0,0,0,1,1\nR 1,0\n")
    channels = {
        row["channel"]: (row["dram_reads"], row["dram_writes"]) for row in report["channels"]
    }
    assert (channels, report["problems"]) == (
        {0: (0, 1), 1: (2, 0)},
        ["1 line could not be read: 4."],
    )


@given(
    st.lists(
        st.tuples(st.integers(0, 99), st.integers(1000, 2**48), st.booleans()),
        min_size=1,
        max_size=9,
    )
)
def test_each_dialect_counts_every_request(report_on, rows):
    writes = sum(is_write for *_, is_write in rows)
    for line, expected in (
        (lambda n, a, w: f"{n}: {('read', 'write')[w]} {a:#x}", (len(rows) - writes, writes)),
        (lambda n, a, w: f"{n} {a}" + f" {a + 64}" * w, (len(rows), writes)),
        (lambda n, a, w: f"{'RW'[w]} 0,{n},{a % 4096}", (len(rows) - writes, writes)),
    ):
        assert requests(report_on("".join(f"{line(*row)}\n" for row in rows))) == {
            "unmapped": expected
        }


def test_bad_lines_are_named_and_the_rest_kept(report_on):
    report = report_on(
        plain([*TRACE[:3], [11, "push", "read", "oops", 0, 0], *TRACE[3:]]), plain(TABLE)
    )
    assert (requests(report), report["problems"]) == (EXPECTED, ["1 line could not be read: 4."])


@pytest.mark.parametrize(
    ("trace", "table", "message"),
    [
        ("cycle,address\n1,2\n", TABLE, "tells reads from writes"),
        ("read,5,9,1\nread,3,7,0\n", TABLE, "cannot be told which column"),
        (plain(TRACE), [*TABLE, [3, "big", 0x20000, "4 KB"]], "line 4: the size '4 KB'"),
        (plain(TRACE), [["nothing"]], "has no rows with an address and a size"),
        (plain(TRACE) + "1" * 70_000, TABLE, "a line of over 65,536 characters"),
        (LOG, TABLE, "--allocations goes with a trace of addresses"),
    ],
    ids=range(6),
)
def test_what_is_unclear_is_refused_with_the_cause(report_on, trace, table, message):
    assert message in report_on(trace, plain(table), refusal)


WORDS = [*(LOG + END_OF_LOG).splitlines(True), *plain(TRACE).splitlines(True), *'",; \n-0xf9²']


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=20).map("".join))
def test_any_text_is_read_or_refused(text):
    for importer in (address_trace, onnxim_log):
        with contextlib.suppress(LiveprofError):
            batches = importer.batches(Stream("file", iter([text.encode(errors="replace")])))
            assert Counter(batch.source for batch in batches).keys() == {0}


def test_a_trace_and_its_table_are_followed_as_they_grow(tmp_path):
    trace, table = tmp_path / "trace", tmp_path / "table"
    trace.write_text(plain(TRACE[:3]) + "12,push,wri")
    table.write_text(plain(TABLE[:2]))
    with input_file.opened(trace, allocations=table, follows=True) as reader:
        player = Player(reader)

        def seen():
            player.snapshot()
            rows = (row for each in player.whole.simulations for row in each.tensors)
            return {row.name: row.amounts[:2] for row in rows}

        until(lambda: seen() == {"weights": (2, 0)})
        for path, rest in ((table, plain(TABLE[2:])), (trace, plain(TRACE[3:])[11:])):
            with path.open("a") as file:
                file.write(rest)
        until(lambda: seen() == EXPECTED)


def test_a_followed_trace_is_judged_by_all_the_rows_that_it_has(tmp_path):
    """Only its last address shows that they are in hex."""
    (trace := tmp_path / "trace").write_text("cycle,access,address\n1,read,100\n2,read,1c0\n")
    (table := tmp_path / "table").write_text("name,address,size\nw,0x100,256\n")
    with input_file.opened(trace, allocations=table, follows=True) as reader:
        player = Player(reader)

        def reads():
            player.snapshot()
            rows = (row for each in player.whole.simulations for row in each.tensors)
            return {row.name: row.amounts[0] for row in rows}

        until(lambda: reads() == {"w": 2})


def test_a_followed_trace_that_is_written_anew_is_not_mixed_with_the_old(tmp_path):
    (trace := tmp_path / "trace").write_text(plain(TRACE))
    with input_file.opened(trace, follows=True) as reader:
        player = Player(reader)
        trace.write_text(plain(TRACE[:2]))
        until(lambda: player.snapshot() and player.whole.losses)
        assert player.whole.losses == [f"{trace} has been written anew. Open it again."]


def test_a_log_after_the_output_of_a_long_build(report_on):
    report = report_on("Building an object file\n" * 30_000 + LOG + END_OF_LOG)
    assert (cycles(report), report["problems"]) == ({"conv": 690, "gemm": 300}, [])


def test_a_layer_that_scalesims_report_lacks_is_called_unchecked(scalesim_run):
    shutil.copytree(scalesim_run / "layer0", scalesim_run / "layer1")
    notices = report_of(scalesim_run)["processes"][0]["notices"]
    assert "has a row for 'layer1'. There a cut would not show" in notices[-1]
