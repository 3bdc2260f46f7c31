"""Finds a shim that is running, and talks to it."""
