"""Tells this installation's shim from those of other builds."""

import functools

from liveprof import shim
from liveprof.attach.refusal import RefusedError
from liveprof.linux import elf

DAMAGED = "liveprof's own library is damaged. Reinstall liveprof."


def id_in(library: bytes) -> str:
    """The hash that `shim/build.py` has compiled into a library."""
    try:
        image = elf.Image.from_file(library)
        symbol = image.symbol("liveprof_build_id")
    except elf.ElfError:
        symbol = None
    if symbol is None:
        raise RefusedError(DAMAGED)
    return image.read(*symbol).rstrip(b"\0").decode()


@functools.cache
def build_id() -> str | None:
    """None if there is no library. It is read once, since an upgrade may replace the file."""
    try:
        return id_in(shim.LIBRARY.read_bytes())
    except (OSError, RefusedError):
        return None
