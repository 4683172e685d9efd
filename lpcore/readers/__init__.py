"""The reader of arrays, from NumPy files and from Python."""
