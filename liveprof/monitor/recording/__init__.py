"""Writes the live stream to a recording, and plays one back."""
