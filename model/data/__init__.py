"""The training data as the models see it, in NumPy."""
