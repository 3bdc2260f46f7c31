"""Tests on real kernels, under emulation: `python -m tests.lab`."""
