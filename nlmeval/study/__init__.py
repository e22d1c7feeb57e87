"""The manifest, the steps and their rules."""
