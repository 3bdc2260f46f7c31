"""Watch ResNet-18's tensors go in and out of DRAM on the built-in NPU simulator.

examples:
  liveprof demo
  liveprof demo --pace 2000
  liveprof demo --no-ui -o demo.mcap
"""

import argparse

from liveprof.cli import simulating, watching

REQUESTS_A_SECOND = 250


def add_arguments(parser: argparse.ArgumentParser) -> None:
    simulating.add_arguments(parser)


def run(options: argparse.Namespace) -> int:
    watching.require_linux()
    from liveprof.simulator import config, resnet

    pace = REQUESTS_A_SECOND if watching.has_terminal() and not options.no_ui else None
    return simulating.run(
        options, "ResNet-18 on a TPUv4", resnet.resnet18(), config.load(None), options.pace or pace
    )
