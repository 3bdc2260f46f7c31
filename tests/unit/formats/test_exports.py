"""Exports of a made-up process."""

import json

import pytest
import yaml

from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from tests.support.files import (
    exported,
    output_of,
    refusal_of,
    report_of,
    rows_of,
    saved,
)
from tests.support.made_up import scene
from tests.support.made_up.scene import START, TICK


@pytest.fixture
def recording(tmp_path):
    hostile = Batch.of(0, START, [e.OpName(scene.CLONE, '=HYPERLINK("x")\n', "cpu")])
    freed = Batch.of(0, START + 4 * TICK, [e.TensorFreed(1000)])
    return saved(tmp_path / "run.mcap", scene.in_order(scene.batches(4), [hostile, freed]))


def test_the_session_files_get_their_usual_names_and_agree(recording, tmp_path):
    for format_name in ("session-csv", "session-yaml"):
        output_of("export", recording, "--format", format_name, "-o", tmp_path)
    (row,) = rows_of((tmp_path / "session_properties.csv").read_text())
    session = yaml.safe_load((tmp_path / "session_data.yml").read_text())
    assert list(row) == list(session)
    assert (row["hostname"], row["ip"], row["username"]) == ("gpu-7", "10.0.0.7", "")
    assert (row["start_timestamp"], row["nvidia_device_count"]) == ("2027-01-15 08:00:00", "1")
    assert json.loads(row["gpu_properties"]) == session["gpu_properties"]
    assert session["gpu_properties"]["device_subtype"] == "A100_SXM4_40GB"


def test_tensor_csv_has_lifetimes(recording, tmp_path):
    rows = {r["id"]: r for r in rows_of(exported(recording, "tensor-csv", tmp_path).read_text())}
    times = {key: (row["allocated"], row["freed"], row["freed_exact"]) for key, row in rows.items()}
    assert times["1000"] == ("250000000", "2000000000", "false")
    assert times["1001"] == ("375000000", "378000000", "true")
    assert times["2000"] == ("750000000", "", "")
    assert (rows["2000"]["shape"], rows["2000"]["op"][:3]) == ("[512,1536]", "'=H")


@pytest.mark.parametrize("table", ["ops", "threads", "memory", "tensors", "holdings", "modules"])
def test_a_csv_report_has_the_rows_of_the_json(recording, table):
    rows = rows_of(output_of("report", recording, "--format", "csv", "--table", table))
    assert len(rows) == len(report_of(recording)[table]) > 0
    assert not any(cell.startswith("=") or "\n" in cell for row in rows for cell in row.values())


def test_a_cut_recording_is_exported_whole_and_still_says_what_it_lacked(recording, tmp_path):
    recording.write_bytes(recording.read_bytes()[:-80])
    report = report_of(exported(recording, "recording", tmp_path))
    assert report["ops"] == report_of(recording)["ops"]
    assert report["problems"][0].startswith("In the original: The file ends at")


def test_no_file_is_lost_to_an_export(recording, tmp_path):
    (output := tmp_path / "out").write_text("precious")
    arguments = ("--format", "perfetto", "-o")
    assert "already exists" in refusal_of("export", recording, *arguments, output)
    assert "Cannot read" in refusal_of("export", "missing", *arguments, output, "--force")
    assert "being read" in refusal_of("export", recording, *arguments, recording, "--force")
    assert (output.read_text(), len(list(tmp_path.iterdir()))) == ("precious", 2)
    output_of("export", recording, *arguments, output, "--force")
    assert output.stat().st_mode & 0o777 == 0o600
