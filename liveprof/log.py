"""liveprof's own log, which goes nowhere until `--log` gives it a file."""

import logging

LOG = logging.getLogger("liveprof")
# Under the Python API the root logger is the program's, and must print nothing of ours.
LOG.propagate = False
LOG.addHandler(logging.NullHandler())
LOG.setLevel(logging.ERROR)
