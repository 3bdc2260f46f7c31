"""Creates the files that liveprof writes: private to their owner, and never over another."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from liveprof.errors import LiveprofError


def create(path: Path, *, force: bool = False) -> BinaryIO:
    """`force` is for what is no regular file, such as a pipe. A file is replaced by renaming."""
    try:
        return open(path, "wb" if force else "xb", opener=open_privately)
    except FileExistsError:
        raise _exists(path) from None
    except OSError as error:
        raise LiveprofError(f"Cannot create {path}: {error.strerror}.") from error


@contextlib.contextmanager
def whole_or_nothing(path: Path, *, force: bool) -> Iterator[BinaryIO]:
    """After a failure there is no half of a file, and one that was to be replaced still stands."""
    if path.exists() and not path.is_file():  # Such as /dev/stdout.
        with create(path, force=True) as file:
            yield file
        return
    if os.path.lexists(path) and not force:
        raise _exists(path)
    final = Path(os.path.realpath(path))
    partial = final.with_name(f".liveprof-{secrets.token_hex(4)}.partial")
    try:
        with open(partial, "xb", opener=open_privately) as file:
            yield file
        partial.replace(final)
    except OSError as error:
        raise LiveprofError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _exists(path: Path) -> LiveprofError:
    advice = "Name a file in it." if path.is_dir() else "Choose another name, or add --force."
    return LiveprofError(f"{path} already exists. {advice}")


def open_privately(name: str, flags: int) -> int:
    is_new = not os.path.lexists(name)
    descriptor = os.open(name, flags | os.O_EXCL if is_new else flags, 0o600)
    invoker = os.environ.get("SUDO_UID", ""), os.environ.get("SUDO_GID", "")
    if is_new and all(map(str.isdecimal, invoker)) and os.geteuid() == 0:
        # Give it to whoever typed `sudo`, so they can read it. Some file systems have no owners.
        with contextlib.suppress(OSError):
            os.fchown(descriptor, *map(int, invoker))
    return descriptor
