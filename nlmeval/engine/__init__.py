"""Compute each observation's mean and SD from a subject's records and random effects, in compiled code."""
