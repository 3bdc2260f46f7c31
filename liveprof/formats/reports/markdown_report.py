"""The report for a ticket or a pull request: the answer first, and each process folded away."""

import re
from collections.abc import Iterable, Iterator, Sequence

from liveprof.analysis.model.snapshot import Snapshot
from liveprof.formats.reports import text_report
from liveprof.formats.reports.sections import findings_report
from liveprof.text import formatting
from liveprof.text.text_table import Heading, Line, Table, cut

MAX_LENGTH = 60_000  # A comment on GitHub may have 65,536 characters.
MAX_LINE = 2000
ROWS_SHOWN = 10

# An underscore between letters is no markup, and many names have one.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$!]|(?<![^\W_])_|_(?![^\W_])|^[-+=#]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])")
# Trackers make links and send mail from plain text too, and a backslash does not stop that.
_LINKED = re.compile(
    r"@|#(?=\w)|:(?=//)|\bwww(?=\.)|\bGH(?=-\d)|(?<!:):(?=[a-z+][\w+-]*:(?!:))", re.IGNORECASE
)
_WORD_JOINER = "&#8288;"
_CUT = "*The rest is left out, to fit a comment. `--format html` has it all.*"


def render(snapshot: Snapshot, problems: Sequence[str]) -> str:
    blocks = [
        "## liveprof report",
        *_blocks(text_report.opening(snapshot, problems)),
        *_findings(snapshot),
        *_blocks(text_report.answer(snapshot)),
    ]
    facts = list(text_report.facts_of(snapshot).items())
    details = [
        *text_report.details(snapshot),
        Table("Run", ("", ""), (False, False), facts, len(facts)),
    ]
    opening, closing = "<details><summary>Details</summary>", "</details>"
    blocks += [opening, *_blocks(details)] if facts else ["Nothing was recorded."]
    kept, length = [], 0
    for block in blocks:
        if (length := length + len(block) + 2) > MAX_LENGTH:
            kept.append(_CUT)
            break
        kept.append(block)
    return "\n\n".join([*kept, *[closing] * (opening in kept)]) + "\n"


def escaped(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", cut(text, MAX_LINE).strip())
    return _LINKED.sub(rf"\g<0>{_WORD_JOINER}", _LIST_NUMBER.sub(r"\1\\\2", text))


def _findings(snapshot: Snapshot) -> Iterator[str]:
    shown, rest = findings_report.shown_in(snapshot)
    yield "### Findings" if shown else "No findings."
    for title, evidence, details, advice in shown:
        items = (f"  - {escaped(each)}" for each in (*details, f"Try: {advice}"))
        yield "\n".join([f"- **{escaped(title)}**: {escaped(evidence)}", *items])
    yield from map(escaped, rest)


def _blocks(lines: Iterable[Line]) -> Iterator[str]:
    for line in lines:
        if isinstance(line, Table):
            yield _table(line)
        elif line.strip():
            yield f"### {escaped(line)}" if isinstance(line, Heading) else escaped(line)


def _table(table: Table) -> str:
    def row(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    shown = table.rows[: table.limit if len(table.rows) <= table.limit else ROWS_SHOWN]
    lines = [
        f"**{escaped(table.title)}**",
        "",
        row(map(escaped, table.headings)),
        row("--:" if is_figure else ":--" for is_figure in table.are_figures),
        *(row(escaped(cut(cell)) for cell in cells) for cells in shown),
    ]
    if more := len(table.rows) - len(shown):
        lines += ["", f"… and {formatting.counted(more, 'more row')}."]
    return "\n".join(lines)
