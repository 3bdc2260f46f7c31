"""Starts a program for `liveprof run`, and looks after its terminal and signals."""
