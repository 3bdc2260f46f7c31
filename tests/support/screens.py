"""Drives the app with no terminal."""

import asyncio

from liveprof.tui.app import LiveprofApp

SMALL, LARGE = (80, 24), (160, 45)


def drive(feed, *steps, size=(120, 40), settings=None):
    """Each step is keys to press, or batches to add. Returns the screen after each."""

    async def run():
        app = LiveprofApp(feed, settings=settings)
        screens = []
        async with app.run_test(size=size) as pilot:
            for step in steps:
                if isinstance(step, str):
                    await pilot.press(*step.split())
                else:
                    for batch in step:
                        feed.analysis.add(batch)
                    app._poll()
                await pilot.pause()
                screens.append("\n".join(s.text for s in app.screen._compositor.render_strips()))
        return screens

    return asyncio.run(run())
