"""Reads, rewrites, walks and writes a model's graphs."""
