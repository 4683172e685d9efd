"""Timing on the `--device`, which has Python, NumPy and a runtime, and no lpcore.

`agent`, `introduction`, `wire` and `worker` are sent there as source. The rest stays on this machine.
"""
