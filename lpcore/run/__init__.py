"""A run: its searches in turn, from the settings to the saved model. It starts in `loop`."""
