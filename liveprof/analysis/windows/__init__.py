"""Sums and series over the whole run and over a rolling window, in bounded memory."""
