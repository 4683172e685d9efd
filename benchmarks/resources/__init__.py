"""What a run takes: memory for large models, time against size, and samples under `--confidence`."""
