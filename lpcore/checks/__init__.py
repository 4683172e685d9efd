"""The checks that a candidate must pass beside its score."""
