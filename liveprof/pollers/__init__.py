"""Reads threads and resources from outside the process, which needs no way in."""
