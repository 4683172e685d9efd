"""What a run remembers for later ones: where it lies, what it is known by, and how it is stored."""
