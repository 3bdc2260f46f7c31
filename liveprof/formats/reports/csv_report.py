"""One table of the JSON report, as CSV."""

import io
from collections.abc import Sequence

from liveprof.analysis.model.snapshot import Snapshot
from liveprof.formats.csv_rows import write_rows
from liveprof.formats.reports import json_report

# Scripts may go by position, so new columns go at the end.
TABLES = {
    "ops": "name device calls self total p50 p99 max sampled gpu_self gpu_total engine clock "
    "flops bytes",
    "spans": "name kind calls total p50 p99 max clock exceptions running awaiting",
    "routes": "name requests requests_per_second exceptions p50 p99 max total running awaiting",
    "slowest_calls": "name kind duration time time_utc share activity file line function",
    "modules": "name self sampled calls total",
    "threads": "tid name group busy waiting voluntary_switches forced_switches spinning",
    "memory": "device allocations frees allocated_bytes live_bytes peak_bytes exact "
    "pool_allocated_bytes pool_reserved_bytes",
    "memory_account": "device kind bytes growth",
    "owners": "device path bytes count growth size bound type kind file line function",
    "peak": "device phase module file line function bytes",
    "op_memory": "op device allocations allocated_bytes live_bytes",
    "holdings": "op file line function device tensors bytes oldest_age dtype shape",
    "tensors": "id name bytes device op file line function age dtype shape "
    "address dram_reads dram_writes dram_read_bytes dram_written_bytes",
    "functions": "function file line self total idle qualified_name",
    "model": "path copies forward backward parameters activation_bytes flops python_bound",
    "findings": "kind current evidence advice start end start_utc end_utc",
    "channels": "channel dram_reads dram_writes dram_read_bytes dram_written_bytes",
}


def render(snapshot: Snapshot, problems: Sequence[str], table: str = "ops") -> str:
    origin = [] if table == "routes" else ["source", "pid"]  # Routes are of all workers.
    columns, text = [*origin, *TABLES[table].split()], io.StringIO()
    records = json_report.build(snapshot, problems)[table]
    write_rows(text, columns, ([record[name] for name in columns] for record in records))
    return text.getvalue()
