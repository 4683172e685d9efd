"""Timing in this process, memory in a fresh one, and `lpcore bench`."""
