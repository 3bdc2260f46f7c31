"""The report for people: plain text, with the top rows of each table."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from liveprof.analysis import words
from liveprof.analysis.snapshot import Figures, Period, ProcessSnapshot, Snapshot

OPS_SHOWN = 20
ROWS_SHOWN = 10


def render(snapshot: Snapshot, problems: Sequence[str]) -> str:
    lines = [f"Incomplete: {problem}" for problem in problems]
    for process in snapshot.processes:
        lines += ["", *_process(process, snapshot)]
    if not snapshot.processes:
        lines.append("Nothing was recorded.")
    return "\n".join(words.printable(line).rstrip() for line in lines).lstrip("\n") + "\n"


def _process(process: ProcessSnapshot, snapshot: Snapshot) -> Iterator[str]:
    definition, figures = process.definition, process.figures[Period.TOTAL]
    facts = [
        f"pid {definition.pid} on {definition.host}",
        *map(words.engine, process.engines),
        words.duration(snapshot.end - snapshot.start),
    ]
    yield definition.command
    yield " · ".join(facts)
    yield from filter(None, [words.ending(process)])
    yield from (f"Note: {caveat}" for caveat in words.caveats(process))
    yield from _spans(figures)
    yield from _ops(figures)
    yield from _threads(process, figures)
    yield from _memory(process, figures)


def _spans(figures: Figures) -> Iterator[str]:
    spans = [
        (
            times.name,
            kind,
            f"{times.calls:,}",
            *map(words.duration, (times.total_time, times.p50, times.p99, times.longest)),
        )
        for kind, times, _ in figures.spans
    ]
    yield from _table(
        "Steps and spans", "<name <kind >calls >total >p50 >p99 >max", spans, OPS_SHOWN
    )


def _ops(figures: Figures) -> Iterator[str]:
    ops = [
        (
            op.name,
            words.percent(op.share),
            *map(words.duration, (op.self_time, op.total_time)),
            f"{'~' if op.is_sampled else ''}{op.calls:,}",
            *map(words.duration, (op.p50, op.p99, op.longest)),
        )
        for op in figures.ops
    ]
    yield from _table("Ops", "<op >share >self >total >calls >p50 >p99 >max", ops, OPS_SHOWN)
    modules = [
        (module.path, words.percent(module.share), words.duration(module.self_time))
        for module in figures.modules
    ]
    yield from _table("Modules, from sampled calls", "<module >share >self", modules)


def _threads(process: ProcessSnapshot, figures: Figures) -> Iterator[str]:
    threads = [
        (
            thread.name,
            str(thread.tid),
            *map(words.percent, (thread.busy, thread.waiting)),
            words.number(thread.switch_rate),
            " ".join(f"{call.op} for {words.duration(call.elapsed)}" for call in thread.stack[-1:]),
        )
        for thread in figures.threads
    ]
    title = (
        f"Threads, using {words.percent(figures.cpu)} of one core; allowed {words.cores(process)}"
    )
    yield from _table(title, "<thread >tid >running >waiting >switches/s <in", threads)


def _memory(process: ProcessSnapshot, figures: Figures) -> Iterator[str]:
    yield ""
    yield f"Process memory: {words.size(process.resources and process.resources.resident)} resident"
    for row in figures.memory:
        yield (
            f"Tensors made on {row.device} since attach: {words.size(row.live_bytes)} live, "
            f"{words.size(row.peak_bytes)} at peak; {row.allocations:,} allocations of "
            f"{words.size(row.allocated_bytes)}, {row.frees:,} frees"
        )
    holdings = [
        (
            row.op or words.UNKNOWN,
            words.line(row.line),
            words.size(row.bytes),
            f"{row.tensors:,}",
            words.inputs(((row.dtype, row.shape),)),
        )
        for row in process.holdings
    ]
    yield from _table("Live tensors by line", "<op <line >live >tensors <like", holdings)
    tensors = [
        (
            words.size(row.bytes),
            words.shape(row.shape, row.is_shape_inferred),
            row.dtype or words.UNKNOWN,
            words.duration(None if row.born is None else process.time - row.born),
            row.name or f"{row.op or words.UNKNOWN} at {words.line(row.line)}",
        )
        for row in process.tensors
    ]
    yield from _table("Largest tensors", ">size <shape <dtype >age <what", tensors)


def _table(
    title: str, columns: str, rows: Sequence[Sequence[str]], limit: int = ROWS_SHOWN
) -> Iterator[str]:
    """`columns` are headings, each behind its alignment."""
    if not rows:
        return
    headings = columns.split()
    cells = [[heading[1:] for heading in headings]]
    cells += [[words.printable(cell) for cell in row] for row in rows[:limit]]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    yield ""
    yield title
    for row in cells:
        yield "  " + "  ".join(map(_padded, row, widths, headings))
    if len(rows) > limit:
        yield f"  and {len(rows) - limit:,} more, in --format json"


def _padded(cell: str, width: int, heading: str) -> str:
    padding = " " * (width - cell_len(cell))
    return cell + padding if heading.startswith("<") else padding + cell
