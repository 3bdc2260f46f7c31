"""A simulation's DRAM at any zoom. It needs NumPy, so it is only imported when it is used."""
