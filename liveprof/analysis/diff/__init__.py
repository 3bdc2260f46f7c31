"""Compares two runs, allowing for their noise."""
