"""The folder that `liveprof run` puts on PYTHONPATH. Its files can shadow a program's modules."""
