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

    def on_class_members(self, *, cls: griffe.Class, **others: Any) -> None:
        """Shows the fields of Flax modules, named tuples and enums, which get no signature."""
        if "__init__" in cls.members or "dataclass" in cls.labels or not cls.docstring:
            return
        lines = "\n".join(each.source for each in cls.members.values() if _is_field(each))
        if lines:
            cls.docstring.value = f"```python\n{lines}\n```\n\n{cls.docstring.value}"


def _is_field(member: griffe.Object | griffe.Alias) -> bool:
    return member.is_attribute and not member.is_private and "property" not in member.labels


def _as_one_name(entry: re.Match[str]) -> str:
    """What follows a plain space would be taken for the first name's type."""
    return entry[0].replace(", ", ",\N{NO-BREAK SPACE}")
