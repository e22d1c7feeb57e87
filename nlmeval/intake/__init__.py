"""What needs predictions before a study starts."""
