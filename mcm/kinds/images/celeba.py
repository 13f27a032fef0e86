"""CelebA, in its official and Kaggle layouts, divided by attribute."""

import dataclasses
import difflib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mcm.data.images.collection import Collection
from mcm.data.images.sides import Side, Sides
from mcm.errors import InputError

ATTRIBUTES = "list_attr_celeba"
# Each gives `attribute` and `reverse`.
PRESETS = {
    "male2female": ("Male", False),
    "female2male": ("Male", True),
    "blond2black": ("Blond_Hair,Black_Hair", False),
    "black2blond": ("Blond_Hair,Black_Hair", True),
    "glasses2none": ("Eyeglasses", False),
    "none2glasses": ("Eyeglasses", True),
}


def recognises(root: Path) -> bool:
    return _find_list(root, ATTRIBUTES) is not None


def read(root: Path, attribute: str) -> Sides:
    images = Collection.of_files(_image_folder(root))
    path = _find_list(root, ATTRIBUTES)
    assert path is not None
    flags = _read_attributes(path, attribute)
    if partition := _find_list(root, "list_eval_partition"):
        train = {row[0] for row in _rows(partition) if row[1:] == ["0"]}
        flags = {name: values for name, values in flags.items() if name in train}
    present = [name for name in images.names if name in flags]
    sides = divide(images, {name: flags[name] for name in present}, attribute)
    notes = [f"Read {root} as CelebA{', train partition only' if partition else ''}."]
    if missing := len(flags) - len(present):
        notes.append(f"{missing} images listed in {path.name} are not in {images.label}.")
    return dataclasses.replace(sides, notes=tuple(notes))


def attribute_names(attribute: str, known: Sequence[str]) -> list[str]:
    """Splits and checks the `attribute` option."""
    names = attribute.split(",")
    if not attribute or len(names) > 2:
        raise InputError(
            "CelebA is divided by one or two attributes. Set --config.data.attribute, as in Male "
            f"or Blond_Hair,Black_Hair, or use a preset: {', '.join(PRESETS)}."
        )
    for name in names:
        if name not in known:
            options = difflib.get_close_matches(name.title(), known) or known
            raise InputError(
                f"CelebA has no attribute {name!r}. "
                f"Set --config.data.attribute to one of {', '.join(options)}."
            )
    return names


def divide(images: Collection, flags: Mapping[str, Sequence[bool]], attribute: str) -> Sides:
    """A has the first attribute only. B has the second only or, if there is none, lacks A's."""
    first, _, second = attribute.partition(",")

    def side(name: str, wanted: tuple[bool, ...]) -> Side:
        names = [image for image, values in flags.items() if tuple(values) == wanted]
        return Side(name, images.select(names, f"{name} of {attribute}" if second else name))

    if second:
        a, b = side(first, (True, False)), side(second, (False, True))
    else:
        a, b = side(first, (True,)), side(f"not_{first}", (False,))
    return Sides(a, b, source="celeba", paired=False)


def _find_list(root: Path, stem: str) -> Path | None:
    paths = (
        root / folder / f"{stem}.{suffix}"
        for folder in ("", "Anno", "Eval")
        for suffix in ("txt", "csv")
    )
    return next((path for path in paths if path.is_file()), None)


def _image_folder(root: Path) -> Path:
    name = "img_align_celeba"
    for folder in (root / name / name, root / name, root / "Img" / name):
        if folder.is_dir():
            return folder
    raise InputError(f"{root} has CelebA's attributes but no {name}/. Unpack the images there.")


def _rows(path: Path) -> Iterator[list[str]]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        yield from filter(None, (line.replace(",", " ").split() for line in file))


def _read_attributes(path: Path, attribute: str) -> dict[str, tuple[bool, ...]]:
    rows = _rows(path)
    header = next(rows, [])
    if len(header) == 1:  # The official file opens with its number of rows.
        header = next(rows, [])
    known = [name for name in header if name != "image_id"]
    columns = [1 + known.index(name) for name in attribute_names(attribute, known)]
    flags = {}
    for row in rows:
        if len(row) != 1 + len(known):
            raise InputError(
                f"{path} has {len(row) - 1} values for {row[0]}, not {len(known)}. "
                "Download the file again."
            )
        flags[row[0]] = tuple(row[column] == "1" for column in columns)
    return flags
