"""Image files, and the layouts that collections of them come in."""
