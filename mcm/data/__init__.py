"""Reading data, in NumPy. The only part of mcm that opens users' files."""
