"""Finds the processes that are worth watching."""
