"""What the monitor keeps of a source does not outlast the source for long."""

import itertools

from liveprof.analysis.model.snapshot import CaptureRow
from liveprof.monitor.hosts.host import SourceContext
from liveprof.monitor.hosts.ssh import remote_sources
from liveprof.monitor.options import Options, SharedOptions
from liveprof.monitor.recording import captures
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import Calls, Ended, Process


def definition(agent_id, pid):
    return Batch.of(agent_id, 1, [Process("box", pid, 0, 0, "python")])


def remote(published):
    context = SourceContext(itertools.count(), published.append, SharedOptions(Options()))
    return remote_sources.RemoteSources(context)


def test_ended_remote_sources_leave_room_for_new_ones(monkeypatch):
    monkeypatch.setattr(remote_sources, "MAX_LIVING_SOURCES", 2)
    sources = remote(published := [])
    for number in range(10):
        sources.add(definition(number, 100 + number))
        sources.add(Batch.of(number, 2, [Ended("exit")]))
    assert [batch.source for batch in published if Ended in batch] == list(range(10))
    assert (sources.living, sources.agent_id(9)) == ([], None)
    for number in range(10, 13):
        sources.add(definition(number, 100 + number))
    assert sources.living == [10, 11]


def test_after_a_reconnection_at_the_limit_the_living_go_on_and_the_rest_end(monkeypatch):
    monkeypatch.setattr(remote_sources, "MAX_LIVING_SOURCES", 2)
    sources = remote(published := [])
    sources.add(definition(0, 100))
    sources.add(definition(1, 101))
    sources.forget_agent()
    sources.add(definition(0, 101))
    sources.end_missing("exit")
    assert (sources.living, sources.agent_id(1)) == ([1], 0)
    assert [batch.source for batch in published if Ended in batch] == [0]


def test_captures_are_kept_for_living_sources_and_for_the_last_that_ended(monkeypatch):
    monkeypatch.setattr(captures, "MAX_ENDED", 2)
    store = captures.CaptureStore()
    for source in range(6):
        store.add(Batch.of(source, 7, [Calls((1,), (1,), (1,), (1,))]))
        if source:
            store.add(Batch.of(source, 8, [Ended("exit")]))
    blank = CaptureRow(*[0] * len(CaptureRow._fields))
    rows = [blank._replace(source=source, time=7) for source in range(6)]
    assert [row.source for row in rows if list(store.batches_of(row))] == [0, 4, 5]
