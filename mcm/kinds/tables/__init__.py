"""Tables of vectors: delimited text and NumPy files."""
