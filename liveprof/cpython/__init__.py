"""Reads another process's CPython from its memory. Nothing runs there, and no GIL is taken."""
