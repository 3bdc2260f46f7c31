"""`liveprof selftest`: compares what liveprof sees of small programs with what they measure."""
