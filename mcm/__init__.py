"""Minimal complexity mappings."""
