"""The series and labels of the metrics."""

from liveprof.analysis.analysis import Analysis
from liveprof.formats.reports import prometheus
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from tests.support.made_up import scene


def test_the_number_of_series_is_bounded_whatever_the_names():
    analysis, exporter = Analysis.of(scene.batches(0)), prometheus.Exporter()
    for index in range(1, 100):
        name = e.OpName(index, f'request {index} "\n' + "x" * 999 * (index % 2), "cpu")
        events = [e.Tick(1, 1, 0), name, *scene.calls(index, 0, 2, index, 5)]
        analysis.add(Batch.of(0, scene.START + index, events))
        samples = [
            sample for family in exporter.of(analysis.snapshot()) for sample in family.samples
        ]
    names = {sample.labels["op"] for sample in samples if "op" in sample.labels}
    assert (len(names), max(map(len, names))) == (prometheus.MAX_NAMES, prometheus.MAX_LABEL)


def test_a_process_keeps_its_labels_for_life():
    analysis, exporter = Analysis.of(scene.batches(2)), prometheus.Exporter()

    def labels():
        samples = (each for family in exporter.of(analysis.snapshot()) for each in family.samples)
        return {each.labels["worker"] for each in samples if each.labels.get("pid") == "4182"}

    first, title = labels(), analysis.snapshot().labels[0]
    opening = next(scene.opening())
    opening.tables[e.Process] = [opening[e.Process][0]._replace(rank=3)]
    for batch in (opening, *scene.batches(2, source=1, pid=5000)):
        analysis.add(batch)
    assert analysis.snapshot().labels[0] == "rank 3" != title
    assert labels() == first == {title}
