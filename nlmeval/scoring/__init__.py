"""Metrics, their intervals, diagnostics and advice."""
