"""Watches a process from inside the test, to wait on what liveprof has seen."""

from liveprof.formats.reports import json_report
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.monitor import Monitor
from liveprof.monitor.options import Options
from tests.support.waiting import until


class Watching:
    """Given a budget, it has liveprof's defaults. Without, it is exact and leaves memory alone."""

    def __init__(self, *pids, recorder=None, **options):
        defaults = {} if "budget" in options else {"exact": True, "heap_budget": 0}
        processes = [ProcessHandle.find(pid) for pid in pids]
        self.monitor = Monitor(processes, Options(**defaults | options), recorder)

    def __enter__(self):
        until(lambda: self.monitor.is_ready)
        return self

    def __exit__(self, *error):
        self.monitor.__exit__(*error)
        assert not self.monitor.errors

    @property
    def report(self):
        return json_report.build(self.monitor.snapshot(), [])

    @property
    def notices(self):
        return " ".join(text for each in self.report["processes"] for text in each["notices"])

    def until(self, condition):
        """Returns the first report that satisfies the condition."""

        def satisfying_report():
            report = self.report
            return condition(report) and report

        return until(satisfying_report, describe=lambda: str(self.report)[:6000], pause=0.05)


def sampler_process(viewer):
    """`viewer` is a `psutil.Process`."""
    (sampler,) = (each for each in viewer.children() if "sampler.service" in str(each.cmdline()))
    return sampler
