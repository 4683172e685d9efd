"""The space of formats for a model that generates."""
