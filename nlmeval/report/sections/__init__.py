"""Each module writes one part of the page."""
