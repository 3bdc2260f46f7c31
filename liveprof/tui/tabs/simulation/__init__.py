"""The tabs of a simulation."""
