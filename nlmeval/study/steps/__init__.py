"""Each step applies the study's rules, runs an analysis on the subjects that they allow, and records it."""
