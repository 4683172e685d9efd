"""Timing in this process, and memory in a fresh one."""
