"""The data that ship with mcm, or that it generates, as plain arrays."""
