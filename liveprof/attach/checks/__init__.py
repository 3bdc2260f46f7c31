"""Decides whether a process can be entered safely, and explains why not."""
