"""What analyses return, studies store and reports read. These classes are the schema of summary.json and its tables."""
