"""Whether a model holds, and the smallest update if it does not. Both come from the exact likelihood."""
