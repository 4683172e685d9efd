"""The commands that are no space's."""
