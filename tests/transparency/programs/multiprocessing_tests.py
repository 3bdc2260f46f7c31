"""CPython's tests of multiprocessing, with the start method that START_METHOD names.

Some releases of 3.11 do not install their own modules that do this.
"""

import os

from test import _test_multiprocessing

_test_multiprocessing.install_tests_in_module_dict(globals(), os.environ["START_METHOD"])
