"""One module for each command that adds a step."""
