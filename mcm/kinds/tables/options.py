"""Settings for what a table's file leaves open."""

import dataclasses

from mcm.data import halving
from mcm.errors import InputError

_CHOICES = {
    "header": ("auto", "yes", "no"),
    "decimal": ("auto", "point", "comma"),
    "paired": halving.CHOICES,
}


@dataclasses.dataclass(frozen=True)
class TableOptions:
    """Each field is the config key `data.<field>`, and holds for every table of a run.

    Attributes:
        header: Whether a first row that holds numbers names the columns: auto, yes or no.
        decimal: The decimal mark where a file does not show it: auto, point or comma.
        id_column: The column that names the rows: auto, none, a name, or a number from 1.
        ignore_columns: Columns to leave out, as comma-separated names or numbers from 1.
        npz_key: The array to take from a .npz file that holds several.
        standardize: Scale each column on its own, for columns with unrelated units.
        paired: Whether rows of A and B with one id, or number, are the same item.
    """

    header: str = "auto"
    decimal: str = "auto"
    id_column: str = "auto"
    ignore_columns: str = ""
    npz_key: str = ""
    standardize: bool = False
    paired: str = "auto"

    def __post_init__(self) -> None:
        for key, choices in _CHOICES.items():
            if (value := getattr(self, key)) not in choices:
                raise InputError(f"data.{key} is {value!r}. Use one of: {', '.join(choices)}.")

    @property
    def ignored(self) -> list[str]:
        return [name.strip() for name in self.ignore_columns.split(",") if name.strip()]
