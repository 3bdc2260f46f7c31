"""Run an ONNX model on the built-in NPU simulator, and watch its DRAM traffic.

With no screen, it prints a report.

examples:
  liveprof simulate resnet18.onnx
  liveprof simulate minilm.onnx --dim sequence_length=256 --config tpuv4.json --no-ui -o run.mcap
"""

import argparse
import re
from pathlib import Path

from liveprof.cli import simulating, watching


def _dimension(text: str) -> tuple[str, int]:
    if not (found := re.fullmatch(r"(.+)=([1-9][0-9]{0,8})", text)):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not of the form NAME=SIZE, as in batch_size=4"
        )
    return found[1], int(found[2])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.onnx", type=Path, help="its weights are not needed")
    parser.add_argument(
        "--config", metavar="FILE", type=Path, help="in ONNXim's JSON; a TPUv4 by default"
    )
    parser.add_argument(
        "--dim",
        metavar="NAME=SIZE",
        type=_dimension,
        action="append",
        default=[],
        help="the size of a dynamic dimension; may be repeated",
    )
    simulating.add_arguments(parser)


def run(options: argparse.Namespace) -> int:
    watching.require_linux()
    from liveprof.simulator import config, npu
    from liveprof.simulator.onnx.onnx_model import load

    notices: list[str] = []
    hardware = config.load(options.config, notices)
    model = load(options.model, dict(options.dim))
    model.notices += notices
    npu.check(model, hardware)
    title = f"{options.model.name} on {options.config.stem if options.config else 'a TPUv4'}"
    return simulating.run(options, title, model, hardware, options.pace)
