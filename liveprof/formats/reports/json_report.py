"""The JSON report. Scripts depend on its keys, so none is ever removed or given a new meaning."""

import json
from collections.abc import Sequence
from typing import Any

from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.memory import (
    AllocationSiteRow,
    MemoryRow,
    OpMemoryRow,
    OutOfMemoryRow,
    TensorRow,
)
from liveprof.analysis.model.rows.ops import CallEdge, ModuleRow, OpRow, SpanRow
from liveprof.analysis.model.rows.simulation import Amounts, DramTensorRow
from liveprof.analysis.model.rows.threads import ThreadRow
from liveprof.analysis.model.snapshot import CaptureRow, ProcessSnapshot, Snapshot
from liveprof.analysis.views import description
from liveprof.analysis.views.workers import WorkerRow, worker_rows
from liveprof.formats.reports.sections import (
    compile_report,
    findings_report,
    gpu_report,
    memory_report,
    service_report,
    stack_report,
    step_report,
)
from liveprof.formats.reports.sections.stack_report import place_record
from liveprof.protocol.events.simulation import TensorTimes
from liveprof.text import formatting, times

SCHEMA = 1

Record = dict[str, Any]


def render(snapshot: Snapshot, problems: Sequence[str]) -> str:
    return json.dumps(build(snapshot, problems), indent=2) + "\n"


def build(snapshot: Snapshot, problems: Sequence[str]) -> Record:
    main = description.main_process(snapshot) if snapshot.processes else None
    problems = [*snapshot.losses, *problems]
    service = service_report.service_in(snapshot)
    parts = list(map(_tables, snapshot.parts))
    return {
        "schema": SCHEMA,
        "clock": snapshot.clock.unit,
        "start": times.iso(snapshot.start),
        "end": times.iso(snapshot.end),
        "duration": snapshot.duration,
        "complete": not problems,
        "problems": list(problems),
        "dropped": sum({each.origin: each.dropped for each in snapshot.everything}.values()),
        "service": service and service_report.record(service),
        "routes": list(service_report.route_records(service)) if service else [],
        "host": _host(main) if main else {"hostname": None},
        **{name: [row for part in parts for row in part[name]] for name in parts[0]},
        "marks": [
            {"time": time - snapshot.start, "label": label} for time, label in snapshot.marks
        ],
        "collectives": list(stack_report.collective_records(snapshot.in_real_time)),
        "gpus": gpu_report.records(snapshot.in_real_time),
        "slowest_calls": list(service_report.slowest_call_records(snapshot)),
        "findings": list(findings_report.records(snapshot)),
    }


def _tables(snapshot: Snapshot) -> dict[str, list[Record]]:
    """Of the processes on one clock."""
    processes, total, clock = snapshot.processes, Period.TOTAL, {"clock": snapshot.clock.unit}
    workers = {row.origin: row for row in worker_rows(snapshot, total)}
    return {
        "processes": [_process(each, workers[each.origin], snapshot.start) for each in processes],
        "ops": [_op(row) | clock for row in snapshot.rows(total, lambda metrics: metrics.ops)],
        "spans": [
            _span(row) | clock for row in snapshot.rows(total, lambda metrics: metrics.spans)
        ],
        "modules": [
            _module(row, p.is_sampled) for p in processes for row in p.metrics[total].modules
        ],
        "threads": [_thread(row, p) for p in processes for row in p.metrics[total].threads],
        "steps": [row for p in processes for row in step_report.step_records(p)],
        "model": [row for p in processes for row in step_report.model_records(p)],
        "compiles": [row for p in processes for row in compile_report.compile_records(p)],
        "graph_breaks": [row for p in processes for row in compile_report.break_records(p)],
        "time_account": [row for p in processes for row in stack_report.time_account_records(p)],
        "functions": [row for p in processes for row in stack_report.function_records(p)],
        "tails": list(map(stack_report.tail_record, snapshot.rows(total, lambda m: m.tails))),
        "memory": [_memory(row) for row in snapshot.rows(total, lambda metrics: metrics.memory)],
        "memory_account": [row for p in processes for row in memory_report.account_records(p)],
        "owners": [row for p in processes for row in memory_report.owner_records(p)],
        "peak": [row for p in processes for row in memory_report.peak_records(p, snapshot.start)],
        "op_memory": [_op_memory(row) for row in snapshot.rows(total, lambda f: f.op_memory)],
        "holdings": [
            _allocation_site(row) for process in processes for row in process.allocation_sites
        ],
        "tensors": [
            *(_tensor(row, process.time) for process in processes for row in process.tensors),
            *(_dram_tensor(row) for each in snapshot.simulations for row in each.tensors),
        ],
        "layers": [
            {
                **p.origin._asdict(),
                "name": op.name,
                **_fields(p.simulation.work_in(op.name), "computing in_dram bound"),
            }
            for p in processes
            if p.simulation
            for op in p.metrics[total].ops
        ],
        "channels": [
            {**row.origin._asdict(), "channel": row.channel, **_amounts(row.amounts)}
            for each in snapshot.simulations
            for row in each.channels
        ],
        "captures": [_capture(row, snapshot.start) for row in snapshot.captures],
        "gpu_time": [row for p in processes for row in gpu_report.time_records(p.metrics[total])],
        "launches": [row for p in processes for row in gpu_report.launch_records(p.metrics[total])],
        "gpu_memory": [row for p in processes for row in gpu_report.memory_records(p, snapshot)],
        "out_of_memory": [
            _out_of_memory(row, snapshot.start) for p in processes for row in p.out_of_memory
        ],
    }


def _host(process: ProcessSnapshot) -> Record:
    return {"hostname": process.definition.host or None, **process.host._asdict()}


def _out_of_memory(row: OutOfMemoryRow, start: int) -> Record:
    return {
        **row.origin._asdict(),
        "time": row.time - start,
        **_fields(row, "device requested allocated reserved op"),
        **place_record(row.line),
        "holders": [
            _fields(each, "op tensors bytes") | place_record(each.line) for each in row.holders
        ],
        "owners": [{"path": path, "bytes": size} for path, size in row.owners],
        "age_of_owners": row.age_of_owners,
    }


def _capture(row: CaptureRow, start: int) -> Record:
    duration, calls, is_full = row.capture
    time = row.time - duration - start
    return {
        "source": row.source,
        "time": time,
        "duration": duration,
        "calls": calls,
        "full": is_full,
    }


def _process(process: ProcessSnapshot, worker: WorkerRow, start: int) -> Record:
    definition, resources = process.definition, process.resources
    total = process.metrics[Period.TOTAL]
    return {
        **process.origin._asdict(),
        "host": definition.host,
        "rank": definition.rank,
        **_fields(worker, "label step computing waiting"),
        "command": definition.command,
        "notebook": definition.notebook,
        "framework": process.framework,
        "engines": [engine.name for engine in process.engines],
        "engine_versions": {engine.name: engine.version for engine in process.engines},
        "engine_settings": {engine.name: dict(engine.settings) for engine in process.engines},
        "environment": dict(definition.settings),
        "environment_current": definition.are_settings_current,
        "clock": process.clock.unit,
        "ending": process.ending,
        "exit": memory_report.death_record(process),
        "cores": process.cores,
        "limits": _limits(process),
        "cpu": total.cpu,
        "tokens": total.tokens,
        "tokens_per_second": total.token_rate,
        "prompt_tokens": total.prompt_tokens,
        "prompt_tokens_per_second": total.prompt_token_rate,
        "in_flight": process.simulation and process.simulation.in_flight,
        "requests_lost": process.simulation and process.simulation.lost,
        "resident_bytes": resources.resident if resources else None,
        "memory_measurement": memory_report.measurement_record(process, start),
        "shm_bytes": resources.shm_size if resources else None,
        "shm_used_bytes": resources.shm_used if resources else None,
        "parameter_bytes": process.parameter_bytes,
        "notices": phrases.caveats(process),
        "cost": total.cost,
        "arithmetic": step_report.arithmetic_record(process),
        "stack_samples": stack_report.sampling_record(total),
        "unhooked": total.unhooked,
        "coverage": total.coverage if total.hooked else None,
    }


def _limits(process: ProcessSnapshot) -> Record | None:
    if not (limits := process.limits):
        return None
    total = process.metrics[Period.TOTAL]
    return {
        "quota": process.resources and process.resources.quota,
        "quota_known": limits.is_quota_known,
        "throttled": total.throttled,
        **_fields(limits, "cpuset memory_max memory_high"),
        "memory_known": limits.is_memory_known,
        "memory_stalled": total.memory_stalled,
        "launcher": limits.launcher,
    }


def _op(op: OpRow) -> Record:
    return {
        **op.origin._asdict(),
        "name": op.name,
        "engine": op.engine,
        "device": op.device,
        "calls": op.calls,
        "self": op.self_time,
        "total": op.total_time,
        "p50": op.p50,
        "p99": op.p99,
        "max": op.longest,
        "sampled": op.is_sampled,
        "calls_sampled": op.has_estimated_calls,
        "gpu_self": op.gpu_self,
        "gpu_total": op.gpu_total,
        "flops": op.flops,
        "bytes": op.moved_bytes,
        "callers": [_call_edge(edge) for edge in op.callers],
        "callees": [_call_edge(edge) for edge in op.callees],
        "modules": [{"name": share.name, "self": share.self_time} for share in op.modules],
        "inputs": [
            {
                "tensors": [{"dtype": dtype, "shape": shape} for dtype, shape in row.inputs],
                "samples": row.samples,
                "mean": row.mean_time,
            }
            for row in op.inputs
        ],
    }


def _span(span: SpanRow) -> Record:
    as_op = _op(span.times)
    keys = ("source", "pid", "name", "device", "calls", "total", "p50", "p99", "max")
    return {key: as_op[key] for key in keys} | {
        "kind": span.kind,
        "history": list(span.history),
        **_fields(span, "exceptions running awaiting"),
    }


def _call_edge(edge: CallEdge) -> Record:
    return {"name": edge.name, "calls": edge.calls, "total": edge.total_time}


def _module(module: ModuleRow, is_sampled: bool) -> Record:
    return {
        **module.origin._asdict(),
        "name": module.path,
        "self": module.self_time,
        "calls": module.calls,
        "total": module.total_time,
        "sampled": is_sampled or module.calls is None,
    }


def _thread(thread: ThreadRow, process: ProcessSnapshot) -> Record:
    position = process.position_of(thread.tid)
    return {
        **thread.origin._asdict(),
        **_fields(
            thread, "tid name group busy waiting spinning voluntary_switches forced_switches"
        ),
        "state": formatting.thread_state(thread.state),
        "stack": [call._asdict() for call in thread.stack],
        "python_stack": position and stack_report.frame_records(position),
    }


def _memory(memory: MemoryRow) -> Record:
    return {
        **memory.origin._asdict(),
        **_fields(memory, "device allocations frees allocated_bytes live_bytes peak_bytes"),
        "unknown_frees": None if memory.is_sampled else memory.unknown_frees,
        "exact": memory.is_exact and not (memory.is_sampled or memory.has_gaps),
        "pool_allocated_bytes": memory.pool and memory.pool.allocated,
        "pool_reserved_bytes": memory.pool and memory.pool.reserved,
    }


def _op_memory(memory: OpMemoryRow) -> Record:
    return {
        **memory.origin._asdict(),
        **_fields(memory, "op device allocations allocated_bytes live_bytes"),
    }


def _allocation_site(site: AllocationSiteRow) -> Record:
    return {
        **site.origin._asdict(),
        **_fields(site, "op device tensors bytes oldest_age dtype shape"),
        **place_record(site.line),
    }


def _tensor(tensor: TensorRow, now: int) -> Record:
    return {
        **tensor.origin._asdict(),
        **_fields(tensor, "id name bytes device op dtype shape"),
        "shape_inferred": tensor.is_shape_inferred,
        "age": None if tensor.born is None else now - tensor.born,
        **place_record(tensor.line),
        **dict.fromkeys(("address", "declared", "released")),
        **_amounts(None),
        **_times(None),
    }


def _dram_tensor(row: DramTensorRow) -> Record:
    return {
        **row.origin._asdict(),
        **{key: getattr(row.tensor, key, None) for key in ("id", "name", "bytes")},
        "name": row.name,
        "device": "dram",
        **dict.fromkeys(("op", "dtype", "shape", "shape_inferred", "age")),
        **place_record(None),
        **{key: getattr(row.tensor, key, None) for key in ("address", "declared", "released")},
        **_amounts(row.amounts),
        **_times(row.times),
    }


def _times(times: TensorTimes | None) -> Record:
    popped = times if times and times.pops else None
    return {
        "first_push": times and times.first_push,
        "last_pop": popped and popped.last_pop,
        "latency": popped
        and {
            "min": popped.shortest,
            "mean": popped.total_latency / popped.pops,
            "max": popped.longest,
            "slowest_push": popped.slowest_push,
        },
    }


def _amounts(amounts: Amounts | None) -> Record:
    return {f"dram_{name}": getattr(amounts, name, None) for name in Amounts._fields}


def _fields(row: object, names: str) -> Record:
    return {name: getattr(row, name) for name in names.split()}
