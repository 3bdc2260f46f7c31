"""Which notebook a Jupyter kernel belongs to."""

import contextlib
import os
import re
from collections.abc import Sequence

from liveprof.linux import proc

_KERNEL = re.compile(r"(^|/)ipykernel(_launcher)?(\.py)?$")
MAX_NAME = 200


def notebook_of(pid: int, arguments: Sequence[str]) -> str | None:
    """Its path, or with no name known its folder and a slash. None unless this is a kernel."""
    if not any(map(_KERNEL.search, arguments[1:6])):
        return None
    with contextlib.suppress(OSError):
        # Jupyter's server sets this to the notebook's path, and starts the kernel in its folder.
        session = proc.environment(pid).get("JPY_SESSION_NAME", "")[-MAX_NAME:]
        folder = (
            os.path.dirname(session)
            if os.path.isabs(session)
            else os.readlink(proc.path(pid, "cwd"))
        )
        return os.path.join(folder, os.path.basename(session))
    return None
