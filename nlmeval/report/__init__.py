"""Finished steps as terminal tables, figures and a page."""
