"""Follows one process: from outside, and through its shim."""
