"""The programs that `--ct2` and `--onnx` run. Only they import an engine, in the trial."""
