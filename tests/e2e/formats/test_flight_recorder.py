"""Dumps that PyTorch's flight recorder has written."""

from tests.support.files import SHARED, needs_shared, output_of, report_of
from tests.support.jobs import start_ranks


def test_gloos_pickles_and_json(start, tmp_path):
    ranks = start_ranks(start, tmp_path, 3)
    for rank in ranks[1:]:
        rank("begin_to_reduce")
    for is_json in (False, True):
        (folder := tmp_path / f"dumps {is_json}").mkdir()
        for number, rank in enumerate(ranks):
            rank("dump_recorder", str(folder / f"trace_{number}"), is_json)
        (finding,) = report_of(folder)["findings"]
        assert (finding["kind"], finding["ranks"]) == ("hang", [0])
        assert "Ranks 1 and 2 wait in gloo:all_reduce #2" in finding["evidence"]


@needs_shared
def test_a_job_on_gpus():
    assert report_of(SHARED / "flight_recorder")["findings"][0]["ranks"] == [10, 15]
    assert "Unfinished collectives" in output_of("report", SHARED / "flight_recorder")
