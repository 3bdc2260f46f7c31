"""Serves a monitor's metrics to Prometheus."""

from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.registry import Collector

from liveprof import faults
from liveprof.analysis.model.snapshot import Snapshot
from liveprof.errors import LiveprofError
from liveprof.formats.reports.prometheus import Exporter


class MetricsServer(Collector):
    """It binds its port at once, so that a clash is known before liveprof attaches to anything."""

    def __init__(self, address: str, port: int) -> None:
        self._snapshot: Callable[[], Snapshot] = lambda: Snapshot(0, 0, ())
        self._exporter = Exporter()
        (registry := CollectorRegistry()).register(self)
        try:
            self._server, _ = start_http_server(port, address, registry)
        except OSError as error:
            raise LiveprofError(f"Cannot serve on {address}:{port}: {error.strerror}.") from None
        place = f"[{address}]" if ":" in address else address
        self.url = f"http://{place}:{self._server.server_port}/metrics"

    def serve(self, snapshot: Callable[[], Snapshot]) -> None:
        """Until this is called, a scrape gets no samples."""
        self._snapshot = snapshot

    def collect(self) -> Iterator[Metric]:
        try:
            return self._exporter.of(self._snapshot())
        except Exception as error:  # The library's thread would only answer with status 500.
            faults.report(faults.describe(error))
            raise

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
