"""Calls a tiny native function very often: `LIBRARY`, which is the toy engine."""

import ctypes
import sys

from commands import serve

serve({"churn": ctypes.CDLL(sys.argv[1]).churn_often})
