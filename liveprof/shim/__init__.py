"""All that runs inside the target: the C library in `src/`, and the Python in `guest/`."""

from pathlib import Path

from liveprof.shim.loader import LIBRARY_PATH

LIBRARY = Path(LIBRARY_PATH)
SIMULATOR_HEADER = Path(__file__).with_name("liveprof_sim.h")
SITE_FOLDER = Path(__file__).with_name("site")


def guest_source(name: str) -> str:
    """The source of one module of `guest/`. It is sent to the target, never imported here."""
    return (Path(__file__).with_name("guest") / f"{name}.py").read_text(encoding="utf-8")
