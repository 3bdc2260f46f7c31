"""A terminal monitor for running ML workloads.

Only the names in `__all__` are public. Every module and package inside this one is private.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
