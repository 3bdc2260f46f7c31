"""Puts the themes and the compiled libraries into the wheel. Other platforms get no libraries."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ShimBuildHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":
            build_data["force_include"]["themes"] = "liveprof/themes"
        build = runpy.run_path(str(Path(self.root, "liveprof", "shim", "build.py")))
        if not build["is_supported_platform"]():
            return
        build["compile_shim"]()
        build["compile_walker"]()
        build_data["artifacts"].append(f"liveprof/shim/{build['OUTPUT'].name}")
        build_data["artifacts"].append(f"liveprof/walker/{build['WALKER_OUTPUT'].name}")
        build_data["pure_python"] = False
        build_data["tag"] = build["WHEEL_TAG"]
