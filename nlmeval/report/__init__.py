"""Results as terminal text, notebook output, figures and a page."""
