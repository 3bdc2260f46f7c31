"""Puts the themes and the compiled libraries into the wheel. Other platforms get no libraries.

The variable LIVEPROF_ARCH names a port, to build its wheel on a machine of another kind.
"""

import os
import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ShimBuildHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        is_editable = version == "editable"
        if not is_editable:
            build_data["force_include"]["themes"] = "liveprof/themes"
        build = runpy.run_path(str(Path(self.root, "liveprof", "shim", "build.py")))
        arch = None if is_editable else os.environ.get("LIVEPROF_ARCH")
        if arch and arch not in build["ports"]():
            raise ValueError(f"LIVEPROF_ARCH is {arch}, but must be one of {build['ports']()}")
        if not (arch or build["is_supported_platform"]()):
            return
        arch = arch or build["ARCH"]
        build_data["pure_python"] = False
        build_data["tag"] = build["wheel_tag"](arch)
        # An editable install uses the libraries in the source tree, so a wheel leaves those alone.
        self._scratch = tempfile.TemporaryDirectory()
        for compile_library, in_tree in (
            (build["compile_shim"], build["OUTPUT"]),
            (build["compile_walker"], build["WALKER_OUTPUT"]),
        ):
            output = in_tree if is_editable else Path(self._scratch.name, in_tree.name)
            compile_library(arch, output)
            if not is_editable:
                build_data["force_include"][str(output)] = str(in_tree.relative_to(self.root))
