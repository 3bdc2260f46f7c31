"""Draws snapshots, with Textual."""
