"""The findings about memory, on real programs. These are watched side by side, to save time."""

import subprocess

import pytest

from liveprof.protocol.clock import SECOND
from tests.support.target import line_of
from tests.support.waiting import until
from tests.support.watching import Watching

pytestmark = pytest.mark.slow

SICK = {
    "keep_a_result": "`history` grows by",
    "keep_in_a_library": "`logging.handlers.kept` grows by",
    "lose_a_buffer": "the growth is native",
    "leave_a_hole": "the allocator retains",
}
HEALTHY = ("keep_a_bounded_result", "touch_a_buffer")


def memory_findings(watching):
    findings = watching.report["findings"]
    return [each for each in findings if each["kind"] in ("leak", "host-leak", "shm-full")]


def test_each_kind_of_growth_is_told_apart(cleanup, start):
    watched, found = {}, {}
    for name in (*SICK, *HEALTHY, "keep_a_loss"):
        target = start("memory" if name == "keep_a_loss" else "heap")
        target("keep_doing", name)
        watched[name] = cleanup.enter_context(Watching(target.pid, budget=1))

    def has_found_all():
        for name, watching in watched.items():
            found.update((name, each) for each in memory_findings(watching))
        is_long = all(watched[name].report["duration"] > 20 * SECOND for name in HEALTHY)
        return is_long and found.keys() >= {*SICK, "keep_a_loss"}

    until(has_found_all, 120, lambda: str(found), pause=1)
    assert not found.keys() & {*HEALTHY}
    for name, words in SICK.items():
        assert (found[name]["kind"], words in found[name]["evidence"]) == ("host-leak", True), found
    assert found["keep_a_result"]["line"] == line_of("heap", "grows")
    leak = found["keep_a_loss"]
    assert (leak["kind"], leak["line"]) == ("leak", line_of("memory", "keeps a loss"))
    assert "`kept` holds" in leak["evidence"]
    assert "with their autograd graphs" in leak["evidence"]


def test_a_small_shm_is_named_before_the_loaders_bus_error(start):
    mount = 'mount -t tmpfs -o size=96m tmpfs /dev/shm && exec "$@"'
    prefix = ("unshare", "--mount", "sh", "-c", mount, "sh")
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("may not mount a /dev/shm")
    target = start("memory", prefix=prefix)
    with Watching(target.pid, budget=1, follows_workers=True) as watching:
        target.send("keep_batches")

        def blames_the_list():
            return [each for each in memory_findings(watching) if each["line"]]

        (finding,) = until(blames_the_list, 60, lambda: target.stderr, pause=0.2)
        assert target.stderr == ""
    assert (finding["kind"], finding["line"]) == ("shm-full", line_of("memory", "keeps a batch"))
    assert "`kept` keeps" in finding["evidence"]
    assert "of 96.0 MiB in use" in finding["evidence"]
