"""Play a recording or a trace on the live screens.

examples:
  liveprof replay run.mcap
  liveprof replay run.mcap --at 1:30
  liveprof replay night.mcap --follow    while it is being written
"""

import argparse
from typing import TYPE_CHECKING

from liveprof.cli import arguments, watching
from liveprof.cli.interruption import Interruption
from liveprof.cli.progress_bar import ProgressBar
from liveprof.errors import LiveprofError

if TYPE_CHECKING:
    from liveprof.analysis.model.snapshot import Snapshot


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_input(parser)
    arguments.add_screen(parser)
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--at", metavar="TIME", help="open paused here: 90, 1:30, @13:21, or a mark")
    where.add_argument("--follow", action="store_true", help="open at the end, and keep up")


def _is_only_totals(whole: "Snapshot") -> bool:
    """As a table that a profiler printed, or folded stacks, which have nothing to play."""
    all_metrics = [each for process in whole.processes for each in process.metrics.values()]
    if all_metrics and all(
        each.sampled and not (each.watched or each.hooked) for each in all_metrics
    ):
        return True
    ops = [op for each in all_metrics for op in each.ops]
    return bool(ops) and not any(op.calls for op in ops)


def run(options: argparse.Namespace) -> int:
    from liveprof.formats import input_file
    from liveprof.monitor.recording.player import Player

    paths = input_file.named_by(options.files, is_alone=options.alone)
    with (
        ProgressBar() as progress,
        input_file.opened(
            paths, progress, options.allocations, follows=options.follow, is_alone=options.alone
        ) as reader,
    ):
        progress.clear()
        if not watching.has_terminal():
            raise LiveprofError("replay needs a terminal. Without one, use `liveprof report`.")
        player = Player(reader, progress)
        progress.clear()
        if options.at is not None:
            player.play_or_pause()
            player.go_to_place(options.at)
        elif options.follow or _is_only_totals(player.whole):
            player.go_to(player.whole.end)

        from liveprof.cli import screen
        from liveprof.tui.feeds.replay import ReplayFeed

        return screen.show(options, ReplayFeed(player), Interruption(), lambda: None)
