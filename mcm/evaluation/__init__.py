"""Judging mappings, in NumPy: how well they match B, and how far they can be trusted."""
