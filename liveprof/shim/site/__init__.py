"""The folder that `liveprof run` puts on PYTHONPATH. All in it can shadow the program's modules."""
