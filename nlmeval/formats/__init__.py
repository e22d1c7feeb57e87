"""Other programs' models, translated and proved."""
