"""Exports a Hugging Face model with its cache, and checks the graphs against its own `generate`."""
