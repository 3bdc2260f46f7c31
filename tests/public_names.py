"""Lists every name that users depend on. `python -m tests.public_names` pins the new ones.

It never unpins one. To do that, edit the file, and put the upgrade step in CHANGELOG.md.
"""

import argparse
import inspect
import json
import re
import tempfile
from pathlib import Path

import liveprof
import liveprof.sim
from liveprof import cli
from liveprof.analysis import findings
from liveprof.analysis.analysis import Analysis
from liveprof.formats.recording import Channel
from liveprof.formats.reports import csv_report, prometheus
from liveprof.protocol.events.core import SavedSeries
from liveprof.protocol.schema import SCHEMAS
from liveprof.tui.config import keys, settings, themes
from tests.support.files import DATA, output_of, report_of, saved
from tests.support.made_up import (
    gpu_scene,
    memory_scene,
    scene,
    simulated_scene,
    stack_scene,
    step_scene,
)

PINNED = DATA / "public_names.txt"
KEYED_BY_DATA = {"engine_versions", "engine_settings", "environment"}


def _scene():
    return scene.in_order(
        scene.batches(),
        scene.span_ticks(),
        stack_scene.ticks(1, 20),
        memory_scene.accounts(20),
        [memory_scene.PEAK],
        scene.capture(9),
        [scene.mark(3, "mark")],
        gpu_scene.batches(pcie_sent=1.0, sm_activity=0.1, tensor_activity=0.1, dram_activity=0.1),
    )


def _recording():
    for kind, schema in SCHEMAS.items():
        for place, field in enumerate(kind._fields):
            yield f"event {schema.name} {place} {field}"
    yield from (f"channel {each.value} {each.name.lower()}" for each in Channel)
    for batch in Analysis.of(_scene()).checkpoint():
        yield f"scope {batch.keyframe.scope}" if batch.keyframe else "scope none"
        yield from (f"course {each.level}" for each in batch[SavedSeries])


def _keys_in(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _keys_in(item, path)
    elif isinstance(value, dict) and path.rpartition(".")[2] not in KEYED_BY_DATA:
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _keys_in(item, f"{path}.{key}")


def _reports(folder):
    process = saved(folder / "process", _scene())
    simulation = saved(folder / "simulation", simulated_scene.batches())
    training = saved(folder / "training", step_scene.batches(optimizer=0.5))
    for path in (process, simulation, training, *DATA.glob("*.mcap")):
        yield from _keys_in(report_of(path), "json report")
    yield from _keys_in(
        json.loads(output_of("diff", process, process, "--format=json")), "json diff"
    )
    yield from (f"finding {kind}" for kind in findings.KINDS)
    for table in csv_report.TABLES:
        text = output_of("report", process, "--format=csv", f"--table={table}")
        yield from _columns(f"report {table}", text)
    exports = [(process, name) for name in ("session-csv", "tensor-csv", "gpu-csv")]
    for path, name in (*exports, (simulation, "tensor-csv")):
        output_of("export", path, "--format", name, "-o", folder / "table", "--force")
        yield from _columns(f"{name} {path.name}", (folder / "table").read_text())


def _columns(table, text):
    for place, column in enumerate(text.splitlines()[0].split(",")):
        yield f"csv {table} {place} {column}"


def _metrics():
    for family in prometheus.Exporter().of(Analysis.of(_scene()).snapshot()):
        yield f"metric {family.name} is a {family.type}"
        for sample in family.samples:
            yield from (f"metric {sample.name} {label}" for label in sample.labels)


def _flags():
    actions = cli.make_parser()._actions
    (commands,) = (each for each in actions if isinstance(each, argparse._SubParsersAction))
    for command, parser in commands.choices.items():
        for action in parser._actions:
            for flag in action.option_strings or ["ARGUMENT"]:
                yield f"flag {command} {flag}"
                yield from (f"flag {command} {flag} {each}" for each in action.choices or ())


def _settings():
    yield from (f"setting {name}" for name in settings.FIELDS)
    yield from (f"key {name}" for name in keys.ALL)
    yield from (f"theme {name}" for name in themes.load_all(None)[0])
    yield from (f"theme colors.{name}" for name in themes.COLORS)
    yield from (f"theme styles.{name}" for name in themes.ROLES)


def _python_api():
    things = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (liveprof, liveprof.sim)
        for name in module.__all__
    }
    things["liveprof.Profile.report"] = liveprof.Profile.report
    for name, thing in things.items():
        yield f"python {name}"
        if inspect.isfunction(thing) or thing is liveprof.span:
            for place, each in enumerate(inspect.signature(thing).parameters.values()):
                default = "" if each.default is each.empty else f"={each.default!r}"
                where = "keyword" if each.kind is each.KEYWORD_ONLY else place
                yield f"python {name} {where} {each.name}{default}"


def _c_header():
    """With what a simulator that was built on an earlier header asks of the library."""
    text = " ".join(output_of("header").split())
    yield from (
        f"c {each}" for each in re.findall(r"static inline (void liveprof_\w+\(.*?\))", text)
    )
    yield from (f"c {each}" for each in re.findall(r'"(LIVEPROF_SIM|liveprof_sim_open)"', text))
    yield from (f"c {each}" for each in re.findall(r"#define (LIVEPROF_BY_\w+ \w+)", text))
    for place, member in enumerate(re.findall(r"void \(\*\w+\)\(.*?\)", text)):
        yield f"c struct liveprof_sim {place} {member}"


def present():
    with tempfile.TemporaryDirectory() as folder:
        reports = list(_reports(Path(folder)))
    return {
        *_recording(),
        *reports,
        *_metrics(),
        *_flags(),
        *_settings(),
        *_python_api(),
        *_c_header(),
    }


def pinned():
    return set(PINNED.read_text().splitlines())


if __name__ == "__main__":
    PINNED.write_text("".join(f"{name}\n" for name in sorted(pinned() | present())))
