"""Watches processes on another machine, through an agent that ssh starts there."""
