"""The types that data are read into, their splits, and the built-in data, all in NumPy."""
