"""Each function draws one figure from the tables of finished steps."""
