"""The validated, immutable model and its equation language."""
