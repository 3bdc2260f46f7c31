"""Creates the files that liveprof writes: private to their owner, and never over another."""

import contextlib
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
    is_new = not os.path.lexists(name)
    descriptor = os.open(name, flags | os.O_EXCL if is_new else flags, 0o600)
    invoker = os.environ.get("SUDO_UID", ""), os.environ.get("SUDO_GID", "")
    if is_new and all(map(str.isdecimal, invoker)) and os.geteuid() == 0:
        # Or whoever typed `sudo` could not read their own file. Some file systems have no owners.
        with contextlib.suppress(OSError):
            os.fchown(descriptor, *map(int, invoker))
    return descriptor
