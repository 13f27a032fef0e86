"""How a reader asks for an option, whose flag differs between training and `mcm.apply`."""

from mcm.errors import InputError

_TRAINING_PREFIX = "--config.data."


class UnsettledError(InputError):
    """A file cannot be read until an option is set. The message names the training flag."""

    def for_apply(self) -> InputError:
        return InputError(str(self).replace(_TRAINING_PREFIX, "--"))


def flag(key: str, value: object) -> str:
    return f"{_TRAINING_PREFIX}{key}={value}"
