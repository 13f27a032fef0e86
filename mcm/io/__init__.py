"""Reading and writing files, in NumPy. `formats` says which code serves which suffix."""
