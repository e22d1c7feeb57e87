"""Likelihood, modes, posteriors, targets and simulation."""
