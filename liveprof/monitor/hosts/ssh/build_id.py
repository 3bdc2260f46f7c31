"""Names this build of liveprof. The messages over ssh are private, so both ends need the same."""

import functools
import hashlib
from pathlib import Path

from liveprof import version


@functools.cache
def build_id() -> str:
    """The version and a hash of the package's Python source, as in 0.1.0+3f9c2a7d10be.

    A checkout and the wheels of one commit agree on every platform. So `shim/` is left out, since
    its files differ between those, and nothing that it does depends on the other end of ssh.
    """
    root, digest = Path(version.__file__).parent, hashlib.sha256()
    for parts in sorted(path.relative_to(root).parts for path in root.rglob("*.py")):
        is_module = parts[-1].removesuffix(".py").isidentifier()  # An editor's lock file is not.
        if is_module and parts[0] != "shim":
            source = root.joinpath(*parts).read_bytes().replace(b"\r\n", b"\n")
            digest.update(b"%s\0%s\0" % ("/".join(parts).encode(), source))
    return f"{version.__version__}+{digest.hexdigest()[:12]}"
