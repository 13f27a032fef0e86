"""Options for reading data, and how a reader asks for one to be set."""

import dataclasses
import shlex
from typing import Literal, get_args, get_origin

from mcm.errors import InputError

_TRAINING_PREFIX = "--config.data."


class UnsettledError(InputError):
    """A file cannot be read until an option is set. The message names the training flag."""

    def for_apply(self) -> InputError:
        return InputError(str(self).replace(_TRAINING_PREFIX, "--"))


def flag(key: str, value: object) -> str:
    """Ready to paste into a shell, as the value may be any text from a user's file."""
    return f"{_TRAINING_PREFIX}{key}={shlex.quote(str(value))}"


@dataclasses.dataclass(frozen=True)
class Options:
    """Each field of a subclass is the config key `data.<field>`. A `Literal` lists its choices.

    `mcm.config.descriptions` says what each means.
    """

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            choices = get_args(field.type)
            if get_origin(field.type) is Literal and getattr(self, field.name) not in choices:
                raise self._refusal(field.name, f"one of {', '.join(map(str, choices))}")

    def _refusal(self, key: str, wanted: str) -> UnsettledError:
        value = getattr(self, key)
        return UnsettledError(f"{_TRAINING_PREFIX}{key} is {value!r}. Set it to {wanted}.")
