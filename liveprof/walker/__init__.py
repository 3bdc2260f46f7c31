"""Walks a Python process's heap from outside, to find who keeps its memory."""
