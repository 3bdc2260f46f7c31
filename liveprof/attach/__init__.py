"""Reaches a process: preflight, injection and subscription."""
