"""Folds events into windows, histograms and snapshots. No I/O."""
