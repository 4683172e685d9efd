"""The space of OpenVINO's settings."""
