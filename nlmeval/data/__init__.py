"""From a file to a validated event table."""
