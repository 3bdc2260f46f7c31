"""The traces, tables and logs of DRAM and NPU simulators."""
