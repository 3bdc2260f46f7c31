"""All that runs inside the target: the C library in `src/`, and how `run` has it loaded."""

from pathlib import Path

from liveprof.shim.loader import LIBRARY_PATH

LIBRARY = Path(LIBRARY_PATH)
SIMULATOR_HEADER = Path(__file__).with_name("liveprof_sim.h")
SITE_FOLDER = Path(__file__).with_name("site")
