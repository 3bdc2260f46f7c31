"""Sweeps thread settings, for `liveprof tune`."""
