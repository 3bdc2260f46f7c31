"""The grid, the schedule and the verdict of `tune`."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof.cli import main
from liveprof.tuning import heat_map, schedule
from liveprof.tuning.benchmarks import ct2_folder, timing
from liveprof.tuning.grid import Grid, Pair
from liveprof.tuning.measure import output
from liveprof.tuning.results import Measurement, Results
from liveprof.tuning.sweep import Sweep
from liveprof.tuning.trial import workloads


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Name one thing"),
        ("--ct2 . --onnx x", "Name one thing"),
        ("--ct2 missing", "model.bin: No such file"),
        ("--onnx missing", "There is no file"),
        ("-- ./missing", "No such file or program"),
        ("-- /", "not an executable file"),
        ("-- A={intra} true", "put `env` in front"),
        ("--pattern (x) -- true", "every trial would be the same"),
        ("--pattern ( -- true {inter}", "not a regular expression"),
        ("--pattern x -- true {inter}", "needs a group"),
        ("--pattern (x) --duration 1 -- true {inter}", "runs to its end"),
        ("--measure steps -- true", "every trial would be the same"),
        ("--measure steps --pattern (x) -- true {inter}", "does not go with"),
        ("--measure command --duration 1 -- true {inter}", "Drop --duration"),
        ("--duration 5 --timeout 2 -- true {inter}", "must be longer"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(capsys, arguments, message):
    assert main(["tune", *arguments.split()]) != 0
    assert message in capsys.readouterr().err


def swept(grid, speed_of, results=None):
    results = results or Results()
    for turn in schedule.turns(grid, results, None, lambda _: False):
        if turn.counts:
            results.add(turn.pair, Measurement(speed_of(turn.pair), 1))
    return results


def test_many_cores_get_a_coarse_grid_that_is_refined():
    results = swept(Grid(64), lambda pair: 1 / (1 + abs(pair.inter - 4) + abs(pair.intra - 12)))
    assert results.ranked()[0].pair == (4, 12)
    assert len(results.rows) <= 32
    assert len(Grid(64, is_exhaustive=True).first_pass()) == 280


def test_a_steady_small_lead_is_told_apart():
    results = swept(Grid(2), {(1, 2): 100, (2, 1): 92, (1, 1): 10}.get)
    assert [len(row.runs) for row in results.ranked()] == [3, 3, 2]
    assert [row.pair for row in results.contenders()] == [(1, 2)]


@given(st.integers(1, 200), st.sampled_from([(True, True), (True, False), (False, True)]))
def test_a_sweep_stays_within_its_grid_and_reaches_both_ends(threads, varies):
    grid = Grid(threads, *varies)
    tried = set(swept(grid, lambda pair: pair.threads).rows)
    assert tried <= set(grid.every_pair())
    assert Pair(1, 1) in tried
    assert (Pair(threads, 1) in tried, Pair(1, threads) in tried) == varies or threads == 1


def test_a_large_heat_map_fits_and_keeps_the_best_in_sight():
    grid = Grid(96, is_exhaustive=True)
    sweep = Sweep(workloads.of_command(["true"], None, None), grid, None, None)
    swept(grid, lambda pair: 999_999 if pair == (5, 19) else pair.threads, sweep.results)
    lines = heat_map.draw(sweep, grid.first_pass(), None, 80, 15)
    assert len(lines) <= 15
    assert max(line.cell_len for line in lines) <= 80
    assert any(line.plain.split()[0] == "5" and "*999,999" in line.plain for line in lines)


def test_a_benchmark_counts_neither_of_its_first_two_calls():
    amounts = iter([10**12, 10**12])
    assert timing.measure(lambda: next(amounts, 0), 1, 0.01) == 0


def test_an_error_in_one_caller_ends_a_benchmark():
    results = iter([1] * 5)
    with pytest.raises(IndexError):
        timing.measure(lambda: [next(results, None) or [][0]][0], 3, 100)


@given(st.floats(1e-9, 1e15), st.sampled_from(["{}", "{:g}", "{:e}", "{:,.12f}"]))
def test_numbers_are_read_as_programs_print_them(value, style):
    assert output.throughput_in(style.format(value)) == pytest.approx(value, rel=1e-3)


@given(st.text("0123456789.,e+-_infa ٣", max_size=8))
def test_anything_else_is_no_throughput(text):
    value = output.throughput_in(text)
    assert value is None or 0 < value == float(text.replace(",", "")) < float("inf")
    assert output.throughput_in(f"{text},5") is None


@given(st.binary(), st.binary(), st.integers(1, 9))
def test_the_last_match_is_found_however_output_is_cut_up(before, after, size):
    data = before + b"\n<1>\r<2> <42>\n" + after.replace(b"<", b"")
    found = output.Output(output.compile_pattern(r"<(\d+)>"))
    for start in range(0, len(data), size):
        found.feed(data[start : start + size])
    found.finish()
    assert found.match[1] == "42"


@given(st.text("WhisperSpec2", min_size=1, max_size=30), st.binary(), st.integers(1, 30))
def test_a_models_header_is_read_only_if_it_is_whole(name, rest, cut):
    header = struct.pack("<IH", 6, len(name) + 1) + name.encode() + b"\0"
    assert ct2_folder.spec_in(header + rest) == name
    assert ct2_folder.spec_in(header[:-cut]) is None
    assert (ct2_folder.spec_in(rest) or "").encode() in rest
