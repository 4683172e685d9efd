"""Builds, scores and times models. Nothing here decides anything."""
