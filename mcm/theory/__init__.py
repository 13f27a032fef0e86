"""The mathematics of both papers."""
