"""Config keys, presets, files and checks. `resolution` is where they meet."""

from mcm.config.keys import defaults

__all__ = ["defaults"]
