"""Drives the app with no terminal."""

import asyncio
import itertools

from textual.geometry import Region

from liveprof.tui.app import LiveprofApp

SMALL, LARGE = (80, 24), (160, 45)


def rows_of(screen):
    """The text of each row, from the widget that is on top at each cell."""
    for y in range(screen.size.height):
        row, x = "", 0
        cells = (screen.get_widget_at(column, y) for column in range(screen.size.width))
        for (widget, region), run in itertools.groupby(cells):
            width = len(list(run))
            (strip,) = widget.render_lines(Region(0, y - region.y, region.width, 1))
            row += strip.crop(x - region.x, x - region.x + width).text
            x += width
        yield row


def drive(feed, *steps, size=(120, 40), **options):
    """Each step is keys to press, or batches to add. Returns the screen after each."""

    async def run():
        app = LiveprofApp(feed, **options)
        screens = []
        async with app.run_test(size=size) as pilot:
            for step in steps:
                if isinstance(step, str):
                    await pilot.press(*step.split())
                else:
                    for batch in step:
                        feed.analysis.add(batch)
                    app.refresh_view()
                await pilot.pause()
                screens.append("\n".join(rows_of(app.screen)))
        return screens

    return asyncio.run(run())
