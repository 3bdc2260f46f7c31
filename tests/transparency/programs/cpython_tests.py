"""Runs modules of CPython's own tests, with a model at work between them: `OUTCOME MODULE...`."""

import gc
import importlib
import importlib.util
import json
import sys
import time
import unittest

from test import support

LEAST_SECONDS = 5  # So that an attach has time to come.

# A test may only be listed here if it does nothing but count threads or descriptors.
EXCUSED = {
    "test.test_subprocess.POSIXProcessTestCase.test_pass_fds_redirected": (
        "It lists all descriptors of a child Python, and `run` follows children."
    ),
}

model = None
if __name__ == "__main__" and importlib.util.find_spec("torch"):
    import torch

    model = torch.nn.Linear(4, 4)
    gc.freeze()  # Or each of the tests' many collections would go through all of torch.


def work():
    return model and model(torch.ones(4))


class Result(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.outcomes = {}

    def startTest(self, test):  # noqa: N802
        super().startTest(test)
        self.outcomes[test.id()] = "passed"
        work()


def main(path, *modules):
    support.use_resources, support.verbose = {}, 0
    result, deadline = Result(), time.monotonic() + LEAST_SECONDS
    while time.monotonic() < deadline:
        work()
        time.sleep(0.01)
    for name in modules:
        module = importlib.import_module(name)
        unittest.defaultTestLoader.loadTestsFromModule(module).run(result)
    for test, _ in result.skipped:
        result.outcomes[test.id()] = "skipped"
    for test, traceback in result.errors + result.failures:
        result.outcomes[test.id()] = f"failed with {traceback.splitlines()[-1].partition(':')[0]}"
    kept = {name: each for name, each in result.outcomes.items() if name not in EXCUSED}
    with open(path, "w") as file:
        json.dump(kept, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
