"""Makes the README's picture, from a real distilgpt2: `python -m tests.screenshot`."""

import asyncio
import os
import re
import subprocess
import sys
from pathlib import Path

from liveprof.tui.app import LiveprofApp
from liveprof.tui.config.settings import Settings
from liveprof.tui.feeds.live import LiveFeed
from tests.support.target import FOLDER
from tests.support.watching import Watching

PICTURE = Path(__file__).parents[1] / "docs" / "screenshot.svg"
SECONDS = 26


async def picture_of(monitor):
    app = LiveprofApp(LiveFeed(monitor), settings=Settings(theme="dark"))
    async with app.run_test(size=(120, 28)) as pilot:
        await pilot.pause()
        return app.export_screenshot(title="liveprof attach")


if __name__ == "__main__":
    os.environ.pop("NO_COLOR", None)
    command = ["python", "generate.py", "forever"]
    options = {
        "cwd": FOLDER / "engines",
        "env": os.environ | {"PATH": os.path.dirname(sys.executable)},
    }
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as target:
        try:
            target.stdout.readline()
            with Watching(target.pid, budget=2) as watching:
                watching.until(lambda report: report["duration"] > SECONDS * 1e9)
                picture = asyncio.run(picture_of(watching.monitor))
        finally:
            target.kill()
    # Some viewers would drop the spaces that align the columns.
    picture = picture.replace("<svg ", '<svg xml:space="preserve" ', 1)
    # It would fetch its font from elsewhere.
    PICTURE.write_text(re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL))
