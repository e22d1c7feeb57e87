"""The likelihood of a model's parameters, and its maximisation."""
