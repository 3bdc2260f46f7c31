"""Print the C and C++ header with which a simulator shows its DRAM traffic in liveprof.

examples:
  liveprof header > src/liveprof_sim.h
  LIVEPROF_SIM=$(liveprof header --library) ./simulator &    to attach to it later
"""

import argparse
import sys

from liveprof import shim
from liveprof.errors import LiveprofError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--library", action="store_true", help="print the path for LIVEPROF_SIM instead"
    )


def run(options: argparse.Namespace) -> int:
    if options.library and not shim.LIBRARY.exists():
        raise LiveprofError("liveprof has no library here. It needs Linux on x86-64 or aarch64.")
    sys.stdout.write(f"{shim.LIBRARY}\n" if options.library else shim.SIMULATOR_HEADER.read_text())
    return 0
