"""Running text and prompts for models that generate."""
