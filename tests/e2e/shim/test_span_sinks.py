"""The shim's side of the stable interface for spans. Other versions rely on all that is here."""

from tests.support.commands import Recording
from tests.support.waiting import until


def rows(report):
    return {(row["kind"], row["name"]): (row["calls"], row["total"]) for row in report["spans"]}


def test_a_package_with_only_the_first_list_is_counted(start):
    target = start("bare_sinks", "SINKS")
    with Recording(target.pid) as recording:
        until(lambda: target("lengths") == [1])
        target("call", "SINKS", "span", "load", 700)
        target("call", "SINKS", "step", "step", 900)
    assert rows(recording.report) == {("span", "load"): (1, 700), ("step", "step"): (1, 900)}
    until(lambda: target("lengths") == [0])


def test_a_later_package_is_counted_and_its_new_lists_are_left_alone(start):
    target = start("bare_sinks", "SINKS", "NESTED_SINKS", "LATER_SINKS")
    with Recording(target.pid) as recording:
        until(lambda: target("lengths") == [1, 1, 0])
        target("call", "SINKS", "span", "load", 200)
        target("call", "NESTED_SINKS", "load", 200)
        target("call", "SINKS", "span", "load", 700)
    assert rows(recording.report) == {("span", "load"): (2, 700)}
    until(lambda: target("lengths") == [0, 0, 0])


def test_a_bad_call_counts_as_dropped_and_raises_nothing(start):
    target = start("bare_sinks", "SINKS", "NESTED_SINKS")
    with Recording(target.pid) as recording:
        until(lambda: target("lengths") == [1, 1])
        target("call", "SINKS", "another kind", "load", 1)
        target("call", "SINKS", "span", None, 1)
        target("call", "NESTED_SINKS")
    assert (rows(recording.report), recording.report["dropped"]) == ({}, 3)
    assert target.finish() == (0, "")
