"""The built-in simulator of a multi-core systolic NPU."""
