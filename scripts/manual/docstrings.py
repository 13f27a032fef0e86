"""Turns the docstrings' conventions into the Markdown that mkdocstrings expects."""

import re
from typing import Any

import griffe

_EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)
_SEVERAL_NAMES = re.compile(r"^    \w+(?:, \w+)+:", re.MULTILINE)
_PAGE = re.compile(r"\bdocs/([\w-]+\.md)")


class AsMarkdown(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **others: Any) -> None:
        if obj.docstring:
            text = _EXAMPLE.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)
            text = _SEVERAL_NAMES.sub(_as_one_name, text)
            obj.docstring.value = _PAGE.sub(r"[\g<0>](../\1)", text)


def _as_one_name(entry: re.Match[str]) -> str:
    """What follows a plain space would be taken for the first name's type."""
    return entry[0].replace(", ", ",\N{NO-BREAK SPACE}")
