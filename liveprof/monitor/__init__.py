"""Runs the sources, feeds the recorder and the analysis, and owns start-up and shutdown."""
