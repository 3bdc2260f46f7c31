"""The package's side of the stable interface for spans. Other versions rely on all that is here."""

import sys

import pytest

import liveprof


@pytest.fixture
def heard():
    """Adds sinks as a shim does: by name, to the lists of a module that is already imported."""
    module, heard = sys.modules["liveprof.api.spans"], {"SINKS": [], "NESTED_SINKS": []}
    for name, calls in heard.items():
        assert type(vars(module)[name]) is list
        vars(module)[name].append(lambda *arguments, calls=calls: calls.append(arguments))
    yield heard
    for name in heard:
        vars(module)[name].pop()
    liveprof.step()  # With no sinks, this forgets the step that is open.


def test_sinks_get_a_kind_a_name_and_nanoseconds(heard):
    liveprof.step()
    with liveprof.span("load"):
        pass
    liveprof.step()
    (*span, span_time), (*step, step_time) = heard["SINKS"]
    assert (span, step) == (["span", "load"], ["step", "step"])
    assert type(span_time) is type(step_time) is int
    assert 0 <= span_time <= step_time
    assert heard["NESTED_SINKS"] == []


def test_nesting_is_told_only_to_the_second_list(heard):
    with liveprof.span("same"), liveprof.span("same"):
        pass
    inner, outer = heard["SINKS"]
    assert inner[:2] == outer[:2] == ("span", "same")
    assert heard["NESTED_SINKS"] == [inner[1:]]
