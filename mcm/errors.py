"""Errors that the command line reports in a line or two, with no traceback."""


class McmError(Exception):
    """Something the user can put right. The message names the cause and the fix."""


class InputError(McmError, ValueError):
    """A file, an array or a setting cannot be used."""


class TooSmallError(InputError):
    """Images are too small to be cut into crops."""


class MissingExtraError(InputError):
    """A file or a setting needs a package that only an extra installs."""


class BusyError(InputError):
    """Another process holds a stage."""


class ChangedError(InputError):
    """Stored work was done under other settings or data than those that ask for it now."""


class StorageError(McmError):
    """A run's files could not be written, as on a full disk."""


class DivergedError(McmError):
    """A loss stopped being finite."""


class NoDepthPassedError(McmError):
    """No depth matched B well enough. The report of the attempt has been written."""


class RejectedError(McmError):
    """A mapping has the verdict `reject`. Its run and the report have been written."""
