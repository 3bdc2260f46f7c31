"""DRAM traces and tables of allocations, with the headings and numbers that people give them."""

import contextlib
import gzip
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof.errors import LiveprofError
from liveprof.formats.importers.simulators import address_map, allocation_table
from liveprof.formats.importers.simulators.address_map import AddressMap, Allocation
from liveprof.formats.importers.tables.numbers import CellError, Numbers
from tests.support.commands import by_name
from tests.support.files import refusal_of, report_of

ONE_READ = "cycle,access,address\n3,read,0x4000\n"


@pytest.fixture
def run(tmp_path):
    def run(trace=ONE_READ, table=None, command=report_of):
        for name, content in (("trace", trace), ("table", table or "")):
            (tmp_path / name).write_bytes(content if type(content) is bytes else content.encode())
        options = ("--allocations", tmp_path / "table") if table else ()
        return command(tmp_path / "trace", *options)

    return run


def refusal(*arguments):
    return refusal_of("report", *arguments)


def notices(report):
    said = report["processes"][0]["notices"]
    return " ".join(each for each in said if "--allocations" not in each)


def tensors(report):
    return [(row["name"], row["address"], row["bytes"]) for row in report["tensors"]]


def requests(report):
    return {row["name"]: (row["dram_reads"], row["dram_writes"]) for row in report["tensors"]}


@pytest.mark.parametrize(
    "table",
    [
        "Tensor Name,start addr,Size (bytes)\nw,0x4000,3072\n",
        "tensorName;baseAddress;sizeInBytes\nw;16384;3.072,00\n",
        "name;address;size\nw;16.384,0;3.072\n",
        "Name,Address (hex),Size [KiB]\nw,4000,3\n",
        "#,Buffer,DRAM Address,nbytes\n0,w,0x4000,3072\n",
        "name,addr,size (MiB)\nw,0x4000,0.0029296875\n",
        "name,addr,size_bits\nw,0x4000,24576\n",
        "name,start,end\nw,0x4000,0x4c00\n",
        "Tensor Name   Start Addr   Size (bytes)\nw             0x4000       3072\n",
        "# name address size\nw 0x4000 3072\n",
        "name,address,size\n,(hex),(KiB)\nw,4000,3\n",
        'name,address,"size\n(KiB)"\nw,0x4000,3\n',
        "| name | address | size |\n|---|---|---|\n| w | 0x4000 | 3072 |\n",
        "name,address,size\nw,0x4000,3072\nTotal,,3072\n",
        "name,address,size\nw,1.638400000e+04,3.072000000e+03\n",
        gzip.compress(b"name,address,size\nw,0x4000,3072\n"),
        "name\taddress\tsize\r\nw\t0x4000\t3072\r\n".encode("utf-16"),
    ],
    ids=range(17),
)
def test_a_table_as_people_type_it_reads_like_a_clean_one(run, table):
    report = run(table=table)
    assert (tensors(report), notices(report)) == ([("w", 0x4000, 3072)], "")


@pytest.mark.parametrize(
    ("table", "notice"),
    [
        ("name,address,size,dtype\nw,0x4000,3072,f16\n", "Not used from table: 'dtype'"),
        ("name,offset,address,size\nw,0,0x4000,3072\n", "Not used from table: 'offset'"),
        ("name,address,size_kB\nw,0x4000,3\n", "'size_kB' is taken to count units of 1,024"),
        ("name,address,size\nw,0x4000,3.072E+03\nno more\n", "line 3: 'no more'"),
        ("name,address,end\nw,0x4000,0x4bff\n", "taken as its tensor's last byte"),
        ("w,0x4000,3072\n", "1 as the name, 2 as the address, 3 as the size"),
        ("name,address,size,alloc_ns\nw,0x4000,3072,70\n", "not on the trace's clock"),
    ],
    ids=range(7),
)
def test_what_is_assumed_or_left_out_of_a_table_is_named(run, table, notice):
    report = run(table=table)
    assert (tensors(report), requests(report)) == ([("w", 0x4000, 3072)], {"w": (1, 0)})
    assert notice in notices(report)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("name,address,size (elements)\nw,0x0,3\nx,0x9,4\n", "Not understood: 'size (elements)'"),
        ("Nr;Adresse;Größe\n1;0x0;4\n2;0x4;4\n", "Not understood: 'Adresse', 'Größe'"),
        ("name,address,size\nw,1.23457E+11,8\n", "'1.23457E+11' may have been rounded"),
        ("name,address,size\nw,18446744073709500000,8\n", "rounded the addresses to 15 digits"),
        ("name,address,size\nw,0x0,32B\n", "the size '32B'"),
        ("name;address;size\nw;0x0;2.000\nx;0x900;64\n", "'2.000' may be 2 or 2000"),
        ("name,address,size\nw,0x0,1,024\n", "line 2 has 4 cells"),
        ("name address size\nlayer 2 0x0 64\n", "line 2 has 4 cells"),
        ("name,address,size\nw,0x0,64\nx,0x40,\n", "line 3: the size ''"),
        ("name,address,size\nw,0x0,64\nx,,64\n", "line 3: the address ''"),
        ("name,address,end\nw,0x40,0x10\n", "the end is below the address"),
        ("my name address size\nw 0x0 64\n", "which of these headings"),
        (gzip.compress(b"name,address,size\nw,0x0,64\n")[:-9], "The gzip file was cut short"),
        (b"PK\x03\x04....", "save it as CSV"),
    ],
    ids=range(14),
)
def test_a_table_that_would_be_misread_is_refused_by_name(run, table, message):
    assert message in run(table=table, command=refusal)


def test_an_address_that_is_used_again_goes_to_the_tensor_of_its_time(run):
    rows = "".join(f"t{i},0x80,64,{10 * i},{10 * i + 5}\n" for i in range(40))
    trace = "".join(f"{cycle},write,0x90\n" for cycle in (2, 5, 7, 391))
    report = run(f"cycle,op,addr\n{trace}", f"name,addr,size,Allocated at,Free cycle\n{rows}")
    written = {name: writes for name, (_, writes) in requests(report).items() if writes}
    assert (written, notices(report)) == ({"t0": 2, "t39": 1, "unmapped": 1}, "")
    assert report["memory"][0]["peak_bytes"] == 64


@pytest.mark.parametrize(
    "trace",
    [
        "cycle,event,access,address\n20,ENQ,rd,0x40\n27,DEQ,rd,0x40\n",
        "tick,cmd,paddr\n20,ReadReq,0x40\n27,ReadResp,0x40\n",
        "cycle,is_response,is_read,addr\n20,no,TRUE,0x40\n27,yes,TRUE,0x40\n",
        "cycle,event,access,address\n27,pop,read,0x40\n20,push,read,0x40\n",
        "Issue Cycle,Completion Cycle,R/W,Address\n20,27,R,0x40\n",
        "Cycle (DRAM),Latency (cycles),Type,Address\n20,7,ifetch,0x40\n",
    ],
    ids=range(6),
)
def test_one_request_in_many_forms(run, trace):
    report = run(trace)
    assert (requests(report), notices(report)) == ({"unmapped": (1, 0)}, "")
    assert (by_name(report["spans"])["read"]["total"], report["duration"]) == (7, 27)
    assert report["complete"]


@pytest.mark.parametrize(
    ("heading", "time"),
    [("t_ns", "2500"), ("Time (µs)", "2.5"), ("time [s]", "2.5e-06"), ("timestamp_ps", "2500000")],
)
def test_times_are_used_in_their_unit(run, heading, time):
    report = run(f"{heading},op,addr\n0,read,0x0\n{time},write,0x0\n")
    assert (report["clock"], report["duration"], report["complete"]) == ("ns", 2500, True)


def test_requests_that_were_logged_as_they_ended_keep_their_own_latencies(run):
    report = run("push,pop,op,addr\n5,6,read,0x0\n1,30,read,0x0\n")
    read = by_name(report["spans"])["read"]
    assert (read["total"], read["max"], report["processes"][0]["in_flight"]) == (30, 29, 0)


def test_a_trace_can_name_its_own_tensors(run):
    trace = "cycle,op,addr,Tensor ID,Tensor Name,Tensor Size (KiB)\n1,read,0x0,4,q,2\n2,st,0x9,,,\n"
    report = run(trace)
    assert tensors(report) == [("q", None, 2048), ("unmapped", None, None)]
    assert (report["tensors"][0]["id"], notices(report)) == (4, "")
    assert requests(run("op,addr,tensor\nread,0x0,k\nwrite,0x0,v\n")) == {"k": (1, 0), "v": (0, 1)}


@pytest.mark.parametrize(
    ("trace", "notice", "is_complete"),
    [
        ("when,op,addr,bank\n1,read,0x0,3\n", "Not used from trace: 'when', 'bank'", True),
        ("time,op,addr\n1,read,0x0\n", "'time' has no unit", True),
        ("time (µs),op,addr\n1,read,0x0\n".encode("cp1252"), "Not used from trace: 'time (", True),
        ("cpu7 read 0x0\n", "column 1 ('cpu7')", True),
        ("4 read 0x0\n", "1 as the cycle, 2 as the access, 3 as the address", True),
        (ONE_READ + "end of run\n", "line 3: 'end of run'", True),
        ("op,addr,size\nread,0x0,\n", "leave out 1 request with no size", True),
        (ONE_READ + "4,refresh,0x0\n", "Line 3: 'refresh' is neither read nor write", False),
        (ONE_READ + "4,read,1.2E+11\n", "Line 3: the address '1.2E+11' may have been", False),
        (ONE_READ + "4,read,1,024\n", "Line 3: it has 4 cells", False),
        (ONE_READ + "#N/A,read,0x0\n", "Line 3: the cycle '#N/A'", False),
        (ONE_READ + "\0" * 30 + "\n", "Line 3", False),
        ("cycle,event,op,addr\n1,push,r,0x0\n2,retire,r,0x0\n", "'retire' is neither push", False),
    ],
    ids=range(13),
)
def test_what_is_not_understood_of_a_trace_is_named(run, trace, notice, is_complete):
    report = run(trace)
    assert (requests(report), report["complete"]) == ({"unmapped": (1, 0)}, is_complete)
    assert notice in notices(report)


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        ("cycle,event,op,addr\n1,hello,r,0x0\n2,bye,r,0x0\n", "'event' has 'hello', 'bye'"),
        ("cycle,event,op,addr\n1,enq,r,0x0\n2,issue,r,0x0\n3,done,r,0x0\n", "'enq', 'issue'"),
        ("cycle,op,where\n1,read,0x0\n", "has the address. Not understood: 'where'"),
        ("cycle,rw,addr\n1,0,0x0\n", "Not understood: 'rw'"),
        ("time,op,addr\n0.25,read,0x0\n", "Give its unit"),
        ("cycle,op,addr\n1,read,64\naddr,op,cycle\n64,read,2\n", "line 3 starts another table"),
        ("[12:00:01.5] [dram] t=1 read a=0x10\n" * 2, "It is a log"),
        ("name,address,size\nq,0x0,64\n", "give it with --allocations"),
    ],
    ids=range(8),
)
def test_a_trace_that_would_be_misread_is_refused_by_name(run, trace, message):
    assert message in run(trace, command=refusal)


def test_a_title_with_a_number_does_not_change_how_spaced_headings_are_read(run):
    trace = "Dump of run 3\ncycle event access address core\n"
    trace += "10 push read 0x4000 0\n11 push write 0x4000 1\n"
    assert requests(run(trace, "name,address,size\nw,0x4000,64\n")) == {"w": (1, 1)}


LONG_TRACE = "".join(f"ST {0x10000000 + 7919 * 64 * i:#x}\n" for i in range(3000)).encode()


def test_a_cut_or_damaged_trace_is_called_so_and_half_a_line_is_no_request(run):
    packed, table = gzip.compress(LONG_TRACE), "name,address,size\nall,0x10000000,0x70000000\n"
    for length in range(len(packed) // 2, len(packed), len(packed) // 11):
        report = run(packed[:length], table)
        assert report["problems"] == ["The gzip file was cut short."]
        assert list(requests(report)) == ["all"]
    assert "is damaged" in run(packed[:-8] + bytes(8))["problems"][0]
    assert "The gzip file was cut short" in run(packed[:12], command=refusal)
    assert "Line 3000: it seems to have been cut short" in notices(run(LONG_TRACE[:-4]))
    assert run(LONG_TRACE[:-1])["complete"]


@given(
    st.integers(0, 2**64 - 1),
    st.sampled_from(["{:d}", "{:,}", "{:_}", "{:#x}", "{:X}h", "{:d}.0", "{:,}.00", "{:d},0"]),
)
def test_numbers_in_any_spelling(value, spelling):
    cell = spelling.format(value)
    assert Numbers([cell], ",", is_exact=True).read(cell) == value


@given(st.text("0123456789.,eE+-x_ h'²", max_size=12), st.booleans(), st.booleans())
def test_any_cell_is_a_number_in_range_or_refused(cell, is_hex, has_fractions):
    with contextlib.suppress(CellError):
        assert (
            0 <= Numbers([cell], ",", is_hex=is_hex, has_fractions=has_fractions).read(cell) < 2**64
        )


PIECES = [
    *'",;\n\n\t #',
    "name",
    "address",
    "size",
    "end",
    "(KiB)",
    "free_cycle",
    "0x10",
    "1.5",
    "7",
]


@given(st.lists(st.sampled_from(PIECES), max_size=24).map("".join))
def test_any_table_is_read_or_refused(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_text(text)
    with contextlib.suppress(LiveprofError):
        assert min(each.size for each in allocation_table.read(path, "cycles").allocations) >= 0


allocations = st.lists(st.tuples(*[st.integers(0, 12)] * 4), max_size=24).map(
    lambda rows: [Allocation(i, "", a, s, t, t + life) for i, (a, s, t, life) in enumerate(rows)]
)


@given(allocations, st.integers(0, 26), st.integers(0, 26))
def test_an_address_goes_to_the_live_tensor_declared_last_or_starting_last(tensors, address, cycle):
    holders = [
        (each.declared, each.address, each.id)
        for each in tensors
        if 0 <= address - each.address < each.size and each.declared <= cycle <= each.released
    ]
    assert AddressMap(tensors).index_at(address, cycle) == max(holders, default=[None])[-1]


@given(allocations)
def test_an_overlap_in_both_space_and_time_is_found(tensors):
    expected = any(
        max(a.address, b.address) < min(a.address + a.size, b.address + b.size)
        and max(a.declared, b.declared) < min(a.released, b.released)
        for a, b in itertools.combinations(tensors, 2)
    )
    assert bool(address_map.overlaps(tensors)) == expected


@pytest.mark.parametrize("separator", ",;\t")
def test_a_header_alone_is_a_trace_with_no_requests(run, separator):
    header = separator.join(["cycle", "access", "address"])
    assert "has no requests" in run(f"{header}\n", command=refusal)
