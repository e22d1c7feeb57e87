"""Errors, progress, the executor and strict YAML."""
