"""Adds the layouts of some Pythons to liveprof's table, from their headers: `PYTHON...`."""

import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from liveprof.cpython import layout
from liveprof.shim import build
from tests.support import native


def layout_from_headers(python):
    where = "import sysconfig; print(sysconfig.get_path('include'))"
    headers = subprocess.check_output([python, "-c", where], text=True).strip()
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "layout")
        flags = ["-w", "-I", headers, "-I", f"{headers}/internal", "-idirafter", "/usr/include"]
        source = native.source_of("python_layout.c")
        subprocess.run([*build.compiler(), "-O1", *flags, source, "-o", program], check=True)
        lines = subprocess.check_output([program], text=True).splitlines()
    return layout.Layout(**{name: int(value) for name, value in map(str.split, lines)})


def main(pythons):
    layouts = {each.build: each for each in map(layout_from_headers, pythons)}
    with contextlib.suppress(TypeError):  # After a field was added, the old rows are of no use.
        layouts = layout.known() | layouts
    rows = (json.dumps(vars(layouts[key])) for key in sorted(layouts))
    layout.TABLE.write_text("".join(f"{row}\n" for row in rows))


if __name__ == "__main__":
    main(sys.argv[1:])
