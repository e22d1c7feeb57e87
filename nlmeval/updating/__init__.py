"""Making a new model from data."""
