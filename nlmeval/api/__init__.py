"""The Python API, which the commands call too. Each function imports its work only when it runs."""
