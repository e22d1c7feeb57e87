"""Each analysis is a function from a model, data and a spec to a typed result. None knows of files or studies."""
