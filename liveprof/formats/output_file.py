"""Creates the files that liveprof writes: private to their owner, and never over another."""

import os
from pathlib import Path
from typing import BinaryIO

from liveprof.errors import LiveprofError


def create(path: Path, *, force: bool) -> BinaryIO:
    try:
        if force and path.is_file() and not path.is_symlink():
            path.unlink()  # Or it would keep its old permissions.
        return open(path, "wb" if force else "xb", opener=_open_privately)
    except FileExistsError:
        advice = "Name a file in it." if path.is_dir() else "Choose another name, or add --force."
        raise LiveprofError(f"{path} already exists. {advice}") from None
    except OSError as error:
        raise LiveprofError(f"Cannot create {path}: {error.strerror}.") from None


def _open_privately(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)
