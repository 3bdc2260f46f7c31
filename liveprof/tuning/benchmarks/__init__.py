"""The programs that `--ct2` and `--onnx` run. Only they import an engine, in the trial.

They run on the user's Python, from 3.9 on, and use nothing of liveprof's but `errors`.
"""
