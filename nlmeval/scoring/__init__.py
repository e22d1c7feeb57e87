"""Metrics, their intervals and diagnostics."""
