"""Makes the README's picture, from a real training job: `python -m tests.screenshot`."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from liveprof.tui.app import LiveprofApp
from liveprof.tui.config.settings import Settings
from liveprof.tui.feeds.live import LiveFeed
from tests.support.watching import Watching

PICTURE = Path(__file__).parents[1] / "docs" / "screenshot.svg"
PROGRAM = Path(__file__).parent / "diagnosis" / "sick" / "input_busy_workers.py"
SECONDS = 26


async def picture_of(monitor):
    app = LiveprofApp(LiveFeed(monitor), settings=Settings(theme="dark"))
    async with app.run_test(size=(120, 28)) as pilot:
        await pilot.pause()
        return app.export_screenshot(title="liveprof attach")


def picture_of_a_job(folder):
    shutil.copy(PROGRAM, Path(folder, "train.py"))
    options = {"cwd": folder, "env": os.environ | {"PATH": os.path.dirname(sys.executable)}}
    with subprocess.Popen(["python", "train.py"], stdout=subprocess.PIPE, **options) as target:
        try:
            target.stdout.readline()
            with Watching(target.pid, budget=1, follows_workers=True) as watching:
                watching.until(lambda report: report["duration"] > SECONDS * 1e9)
                return asyncio.run(picture_of(watching.monitor))
        finally:
            target.terminate()


if __name__ == "__main__":
    os.environ.pop("NO_COLOR", None)
    with tempfile.TemporaryDirectory() as folder:
        picture = picture_of_a_job(folder)
    # Some viewers would drop the spaces that align the columns.
    picture = picture.replace("<svg ", '<svg xml:space="preserve" ', 1)
    # It would fetch its font from elsewhere.
    PICTURE.write_text(re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL))
