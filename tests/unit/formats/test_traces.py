"""Made-up traces in the Chrome format."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof.formats import sorting
from liveprof.formats.importers.calls import work
from liveprof.formats.importers.chrome.json_events import JsonEvents
from tests.support.commands import by_name, calls
from tests.support.files import refusal_of, report_of


def event(name, start, duration, **more):
    return {"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": start, "dur": duration, **more}


EVENTS = [event("inner", 2, 3.5), event("outer", 0, 10), event("inner", 20, 1)]
TEXT = json.dumps({"schemaVersion": 1, "traceEvents": EVENTS}, indent=1)


@pytest.fixture
def report_on(tmp_path):
    def report_on(content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        (tmp_path / "trace").write_bytes(content)
        return report_of(tmp_path / "trace")

    return report_on


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        gzip.compress(TEXT.encode()),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        json.dumps(EVENTS).encode(),
        json.dumps(EVENTS).replace("]", ",]").encode(),
        json.dumps([{**each, "ts": str(each["ts"]), "tid": "main"} for each in EVENTS]).encode(),
    ],
    ids=["plain", "gzip", "windows", "utf-16", "array", "last comma", "strings"],
)
def test_one_trace_in_many_forms(report_on, content):
    report = report_on(content)
    times = {op["name"]: (op["calls"], op["self"], op["total"]) for op in report["ops"]}
    assert times == {"outer": (1, 6500, 10_000), "inner": (2, 4500, 4500)}
    assert (report["complete"], report["duration"], report["start"]) == (True, 21_000, None)


def test_older_dialects(report_on):
    pairs = [{**event("pair", time, None), "ph": phase} for phase, time in (("B", 5), ("E", 9))]
    report = report_on(
        [
            *pairs,
            event(
                "aten::mm",
                10,
                5,
                cat="Operator",
                args={"Input dims": [[2]], "Input type": ["float"]},
            ),
            event("gemm", 12, 9, cat="Kernel", pid=3, tid="stream 7"),
            event("cudaLaunchKernel", 11, 1, cat="Runtime"),
        ]
    )
    rows = {(op["name"], op["device"], op["total"]) for op in report["ops"]}
    assert rows == {("pair", "cpu", 4000), ("aten::mm", "cpu", 5000), ("gemm", "cuda:3", 9000)}
    assert [span["kind"] for span in report["spans"]] == ["runtime"]


def test_what_is_malformed_is_counted_and_the_rest_kept(report_on):
    bad = [event("negative", 1, -1), event(7, 1, 1), event("never", "soon", 1), {"ph": "X"}]
    text = json.dumps([EVENTS[0], *bad, event("broken", 1, 77), *EVENTS[1:]]).replace("77", "?")
    report = report_on(text.encode())
    assert (calls(report), report["dropped"]) == ({"outer": 1, "inner": 2}, 5)
    assert report["problems"] == ["5 events of the trace were malformed, and left out."]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_truncated_trace_keeps_its_whole_events(report_on, pack):
    content = pack(json.dumps([event("op", 7919 * i, i) for i in range(3000)]).encode())
    report = report_on(content[: len(content) // 2])
    assert 1000 < calls(report)["op"] < 2000
    assert "The trace was cut short." in report["problems"]


@pytest.mark.parametrize("wrap", [list, lambda events: {"traceEvents": events}])
def test_two_traces_in_one_file_lose_nothing(report_on, wrap):
    traces = (json.dumps(wrap([event("op", 100 * i, 5)])) for i in range(2))
    assert calls(report_on("\n".join(traces).encode())) == {"op": 2}


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)
json_events = st.lists(st.fixed_dictionaries({"ph": json_values, "args": json_values}), max_size=8)


@given(json_events, st.integers(4, 300), st.sampled_from([None, 2]))
def test_events_are_found_wherever_the_blocks_end(events, size, indent):
    trace = {"before": events, "traceEvents": events, "host_name": "]"}
    content = json.dumps(trace, indent=indent, ensure_ascii=False).encode()
    blocks = (content[start : start + size] for start in range(0, len(content), size))
    reader = JsonEvents(blocks, {"host_name"})
    assert list(reader) == events
    assert (reader.header["host_name"], reader.malformed, reader.is_cut) == ("]", 0, False)


@given(
    st.lists(
        st.dictionaries(
            st.sampled_from(["ph", "name", "cat", "pid", "tid", "ts", "dur", "args"]),
            json_values | st.sampled_from(["X", "B", "E", "M", "kernel", "Node", "[memory]"]),
        ),
        max_size=4,
    )
)
def test_any_fields_give_a_report(tmp_path_factory, changes):
    path = tmp_path_factory.getbasetemp() / "changed.json"
    path.write_text(json.dumps([event("kept", 0, 1), *(EVENTS[0] | each for each in changes)]))
    assert calls(report_of(path))["kept"] == 1


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 2), st.integers())))
def test_sorting_through_a_file_is_stable(records):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorting, "RUN_LENGTH", 3)
        patch.setattr(sorting, "MOST_MERGED", 2)
        patch.setattr(sorting, "_BLOCK_LENGTH", 2)
        sorter = sorting.Sorter()
        for record in records:
            sorter.add(record)
        assert list(sorter) == sorted(records, key=lambda record: record[:2])


def notices(report):
    return " ".join(report["processes"][0]["notices"])


def totals(rows):
    return {row["name"]: (row["calls"], row["total"]) for row in rows}


def kernel(name, start, duration, stream=7):
    return event(name, start, duration, cat="kernel", pid=0, tid=stream)


@pytest.mark.parametrize("ending", [", {}]", ",\n", ""])
def test_the_endings_that_the_format_allows_are_complete(report_on, ending):
    report = report_on((json.dumps(EVENTS)[:-1] + ending).encode())
    assert (calls(report), report["problems"]) == ({"outer": 1, "inner": 2}, [])


@pytest.mark.parametrize("lost", [1, 3, 6])
def test_an_object_that_lacks_its_end_was_cut(report_on, lost):
    assert "The trace was cut short." in report_on(TEXT[:-lost].encode())["problems"]


def test_a_trace_with_a_bad_checksum_is_called_damaged(report_on):
    report = report_on(gzip.compress(TEXT.encode())[:-8] + bytes(8))
    assert ["The gzip file is damaged" in each for each in report["problems"]] == [True]


def test_async_events_are_spans_matched_by_their_ids(report_on):
    def edge(phase, name, time, **more):
        return {"ph": phase, "name": name, "cat": "io", "pid": 1, "tid": 1, "ts": time, **more}

    report = report_on(
        [
            *(
                edge("b", "get", 0, id="a"),
                edge("b", "parse", 1, id="a"),
                edge("S", "put", 2, id=7),
            ),
            *(edge("e", "get", 30, id="a", tid=2), edge("e", "", 40, id="a")),
            *(
                edge("b", "far", 3, id2={"global": 7}),
                edge("e", "far", 8, id2={"global": 7}, pid=2),
            ),
            *(edge("F", "put", 13, id=7), edge("b", "hung", 5, id=9)),
        ]
    )
    lengths = {"get": 30, "parse": 39, "put": 11, "far": 5}
    assert totals(report["spans"]) == {name: (1, 1000 * each) for name, each in lengths.items()}
    assert report["problems"] == ["1 event of the trace was begun but never ended."]


def test_events_that_are_not_shown_are_named(report_on):
    others = [event("queue", 1, 0, ph="C"), event("[OutOfMemory]", 2, 0, ph="i"), {"ph": "?"}]
    events = [event("aten::mm", 1, 2, cat="cpu_op"), event("dma", 1, 2, cat="new_chip"), *others]
    said = notices(report_on({"traceEvents": events, "samples": [{}]}))
    for part in ("1 counter value ('queue')", "[OutOfMemory]", "'?'", "'samples'", "'new_chip'"):
        assert part in said


@pytest.mark.parametrize("duration", [0, 1.6e15])
def test_a_kernel_with_no_start_is_counted_and_adds_no_time(report_on, duration):
    report = report_on([kernel("k", 1.6e15, 40), kernel("k", 0, duration)])
    assert (totals(report["ops"]), report["duration"]) == ({"k": (2, 40_000)}, 40_000)
    assert "1 event with no time" in notices(report)


def test_a_kernel_cannot_outlast_the_next_on_its_stream(report_on):
    beside, early = kernel("beside", 20, 5, stream=8), kernel("early", 140, 30)
    report = report_on([kernel("next", 100, 50), kernel("long", 10, 9e6), beside, early])
    lengths = {"long": 90, "next": 50, "beside": 5, "early": 30}
    assert totals(report["ops"]) == {name: (1, 1000 * each) for name, each in lengths.items()}
    assert (report["duration"], "1 kernel that outlasted" in notices(report)) == (160_000, True)


@pytest.mark.parametrize("number", ["0,750000", "1,250", "12,345,678", "1.234,5", "-nan"])
def test_a_number_in_any_locale_costs_no_event(report_on, number):
    text = json.dumps([event("op", i, 77, args={"x": 88, "grid": [1, 200]}) for i in (0, 9)])
    report = report_on(text.replace("77", "2,5").replace("88", number).encode())
    assert (totals(report["ops"]), report["problems"]) == ({"op": (2, 5000)}, [])


def test_a_duration_that_could_be_read_in_two_ways_is_not_guessed(report_on):
    text = json.dumps([event("sure", 0, 1), event("unsure", 0, 77)]).replace("77", "1,500")
    report = report_on(text.encode())
    assert (calls(report), report["dropped"], "'unsure'" in notices(report)) == (
        {"sure": 1},
        1,
        True,
    )


@pytest.mark.parametrize("name", ['say "hi"', 'a", b', r"C:\Users\x.py(3): f", 'd["k"] {"}x', '"'])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_name_that_was_written_raw_is_kept(report_on, name, indent):
    text = json.dumps({"traceEvents": [event("NAME", 0, 1), event("NAME", 2, 1)]}, indent=indent)
    report = report_on(text.replace("NAME", name).encode())
    assert (calls(report), report["problems"]) == ({name: 2}, [])


def test_the_steps_of_the_autograd_profiler(report_on):
    lanes = ("CPU functions", "CUDA functions")
    report = report_on([event(f"ProfilerStep#{i}", 9 * i, 8, pid=p) for i in (4, 5) for p in lanes])
    assert (report["ops"], totals(report["spans"])) == ([], {"step": (2, 16_000)})


def test_frees_with_no_address_are_matched_by_size(report_on):
    sizes = enumerate([100, 30, 100, -100, 50, -30, -7])
    events = [
        event("[memory]", t, 0, ph="i", args={"Device Type": 0, "Bytes": b}) for t, b in sizes
    ]
    (memory,) = report_on(events)["memory"]
    assert (memory["frees"], memory["peak_bytes"], memory["live_bytes"]) == (2, 230, 150)


def lane(pid, name, label="NPU"):
    return [
        {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}},
        {"ph": "M", "name": "process_labels", "pid": pid, "args": {"labels": label}},
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_an_npus_kernels_are_tied_to_their_ops_and_derived_lanes_left_out(report_on, order):
    def task(name, start, duration, kind):
        return event(name, start, duration, pid=5, args={"Task Type": kind})

    flow = {"cat": "async_npu", "id": 77, "tid": 1}
    events = [
        event(
            "aten::mm",
            "5.0",
            2,
            cat="cpu_op",
            args={"Input Dims": "8,64;\r\n64,16", "Input type": "float;\r\nfloat"},
        ),
        event("AscendCL@launch", 5.5, 1, pid=8),
        *({**flow, "ph": "s", "pid": 1, "ts": 5}, {**flow, "ph": "f", "pid": 5, "ts": "10.0"}),
        *(task("MatMul", 10, 20, "AI_CORE"), task("Add", 30, 1, "MIX_AIV")),
        *(task("MEMCPY_ASYNC", 32, 3, "SDMA_SQE"), task("Notify Wait", 35, 9, "Notify Wait")),
        *(event("hcom_allReduce__868_0_1", 35, 10, pid=6), event("Memcpy", 36, 1, pid=6, tid=2)),
        event("Free", 0, 800, pid=7),
        *lane(5, "Ascend Hardware", "NPU 3"),
        *lane(6, "Communication", "NPU 3"),
        *lane(7, "Overlap Analysis"),
        *lane(8, "CANN", "CPU"),
    ]
    report = report_on(events[::order])
    ops = by_name(report["ops"])
    on_npu = {name: op["total"] for name, op in ops.items() if op["device"] == "npu:3"}
    assert on_npu == {"MatMul": 20_000, "Add": 1000, "hcom_allReduce": 10_000}
    assert (ops["aten::mm"]["gpu_self"], ops["aten::mm"]["flops"]) == (20_000, 2 * 8 * 64 * 16)
    assert {each["kind"] for each in report["spans"]} == {"copy", "runtime"}
    assert (report["duration"], len(report["processes"]), report["complete"]) == (40_000, 1, True)
    assert report["gpu_time"][0]["communicating"] == 10_000


def test_python_frames_divide_the_time_even_where_a_label_cuts_across_them(report_on):
    def frame(name, start, duration):
        return event(name, start, duration, cat="python_function")

    report = report_on(
        [
            frame("train.py(3): main", 10, 100),
            frame("torch/optim/adam.py(9): enter", 20, 10),
            event("Optimizer.step#Adam.step", 25, 50, cat="user_annotation"),
            frame("<built-in method add of Tensor object at 0x7f01>", 40, 20),
            frame("<built-in function sleep>", 80, 25),
        ]
    )
    rows = {row["function"]: (row["self"], row["idle"]) for row in report["functions"]}
    assert rows == {"main": (65_000, 25_000), "enter": (10_000, 0)}
    assert "site-packages" in by_name(report["functions"], "function")["enter"]["file"]


def test_a_kernel_counts_for_the_phase_that_launched_it(report_on):
    events = [event("ProfilerStep#1", 1, 100, cat="user_annotation")]
    launchers = (
        "aten::mm",
        "autograd::engine::evaluate_function: MmBackward0",
        "Optimizer.step#SGD.step",
    )
    for index, (name, start, duration) in enumerate(
        zip(launchers, (1, 21, 91), (20, 70, 10), strict=True), 1
    ):
        ids = {"correlation": index}
        events += [
            event(name, index, 0.5, cat="cpu_op"),
            event("cudaLaunchKernel", index, 0.1, cat="cuda_runtime", args=ids),
            event(
                "k", start + 0.2 * (index == 1), duration, cat="kernel", pid=0, tid=index, args=ids
            ),
        ]
    (step,) = report_on(events)["steps"]
    shares = [step["phases"][each] for each in ("forward", "backward", "optimizer")]
    assert (shares, step["phases_on"]) == (pytest.approx([0.2, 0.7, 0.1], abs=0.005), "gpu")


@given(
    st.sampled_from(sorted(work.FORMULAS)),
    st.lists(st.lists(st.integers(0, 9), max_size=4), max_size=4),
    json_values,
)
def test_any_shapes_and_arguments_give_work_or_none(name, shapes, arguments):
    found = work.work_of(name, tuple(("float32", tuple(each)) for each in shapes), arguments)
    assert found == work.UNKNOWN or min(found) >= 0


@given(json_events, st.integers(1, 60))
def test_decoding_many_events_at_once_changes_nothing(events, copies):
    events = [{"name": '"}, {"ph"', **each} for each in events] * copies
    content = json.dumps({"traceEvents": events, "after": events[:2]}).encode()
    blocks = (content[start : start + 999] for start in range(0, len(content), 999))
    assert list(JsonEvents(blocks, set())) == events


@given(st.lists(st.tuples(st.integers(0, len(TEXT)), st.sampled_from('",{}[]\\:1\0')), max_size=4))
def test_any_damage_to_the_text_ends_with_events_or_none(changes):
    text = TEXT
    for place, character in changes:
        text = text[:place] + character + text[place:]
    assert all(type(each) is dict for each in JsonEvents(iter([text.encode()]), set()))


@pytest.mark.parametrize("written", [str, float])
def test_ids_that_a_script_has_written_back_as_text_or_floats(report_on, written):
    def trace(number):
        ids = {"device": number(3), "correlation": number(9)}
        return [
            event("aten::mm", 10, 20, cat="cpu_op", pid=number(41)),
            event("cudaLaunchKernel", 15, 5, cat="cuda_runtime", pid=number(41), args=ids),
            event("gemm", 40, 100, cat="kernel", pid=number(3), tid=7, args=ids),
        ]

    report = report_on(trace(written))
    assert (by_name(report["ops"])["gemm"]["device"], report["processes"][0]["pid"]) == (
        "cuda:3",
        41,
    )
    assert report["ops"] == report_on(trace(int))["ops"]


def test_ctranslate2s_table_at_the_end_of_a_long_log(report_on):
    log = b"Translated a batch\n" * 40_000 + b"100.00% 100.00% 100.00% Gemm 12.50ms\n"
    assert by_name(report_on(log)["ops"])["Gemm"]["total"] == 12_500_000


def test_text_before_the_json_is_named_as_the_cause(tmp_path):
    (tmp_path / "trace").write_text(f"Profiling done\n{TEXT}")
    assert "other text before the JSON" in refusal_of("report", tmp_path / "trace")
