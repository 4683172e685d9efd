"""The readers of arrays, from NumPy files and from Python, and of lpcore's own config files."""
