"""Recognises the folders that well-known data sets come in."""

import dataclasses
import difflib
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from PIL import Image

from mcm.errors import InputError
from mcm.io import formats
from mcm.io.pixels import Pixels
from mcm.kinds.images import labels, pairing
from mcm.kinds.images.collection import Collection, Side, Sides, in_parallel, list_images

ATTRIBUTES = "list_attr_celeba"
# For CelebA. Each gives `attribute` and `reverse`.
PRESETS = {
    "male2female": ("Male", False),
    "female2male": ("Male", True),
    "blond2black": ("Blond_Hair,Black_Hair", False),
    "black2blond": ("Blond_Hair,Black_Hair", True),
    "glasses2none": ("Eyeglasses", False),
    "none2glasses": ("Eyeglasses", True),
}


def read(root: Path, attribute: str) -> Sides:
    """Only CelebA needs the `attribute`."""
    if not root.is_dir():
        problem = "is not a folder" if root.exists() else "does not exist"
        raise InputError(f"{root} {problem}. Check --config.data.root.")
    if listed := find_list(root, ATTRIBUTES):
        return _celeba(root, listed, attribute)
    name = root.resolve().name
    palette = labels.PALETTE if "cityscapes" in name.lower() else ""
    if (root / "trainA").is_dir() or (root / "trainB").is_dir():
        return _cycle_gan(root, name, palette)
    if (root / "leftImg8bit").is_dir() or (root / "gtFine").is_dir():
        return _cityscapes(root)
    if (root / "train").is_dir():
        return _side_by_side(root, name, palette)
    raise InputError(
        f"{root} is in no known layout: it has no trainA/ and trainB/, train/, leftImg8bit/ and "
        f"gtFine/, or {ATTRIBUTES}.txt.\n"
        "For two folders of images, set --config.data.a and --config.data.b instead."
    )


def cityscapes(photos: list[Collection], maps: list[Collection]) -> Sides:
    """Each list holds the training images, and then any test images."""
    a = Side("photos", photos[0], next(iter(photos[1:]), None))
    b = Side("labels", maps[0], next(iter(maps[1:]), None), palette=labels.PALETTE)
    return Sides(a, b, source="cityscapes", evidence="paired")


def drawn(label_ids: Collection) -> Collection:
    """Shows Cityscapes label ids in their colours."""

    def read(name: str, min_side: int) -> Image.Image:
        return labels.draw(label_ids.read(name, 0))

    return dataclasses.replace(
        label_ids,
        read=read,
        pixels=lambda name: Pixels.of_image(read(name, 0)),
        header=lambda name: label_ids.header(name)._replace(channels=3, dtype="uint8"),
    )


def _cycle_gan(root: Path, name: str, palette: str) -> Sides:
    a, b = (
        Side(
            side,
            Collection.of_files(root / f"train{side}"),
            _first_with_images(root / f"test{side}", root / f"val{side}"),
            palette=palette if side == "B" else "",
        )
        for side in "AB"
    )
    return Sides(a, b, source=name, notes=(f"Read {root} as CycleGAN folders.",))


def _side_by_side(root: Path, name: str, palette: str) -> Sides:
    train = Collection.of_files(root / "train")
    test = _first_with_images(root / "test", root / "val")
    sizes = in_parallel(lambda image: train.read(image, 64).size, train.names[:8])
    if any(isinstance(size, tuple) and size[0] < 1.8 * size[1] for size in sizes):
        raise InputError(
            f"The images in {train.label} are too narrow to be two side by side. For two folders, "
            "set --config.data.a and --config.data.b; for narrow pairs, end them :left and :right."
        )
    return Sides(
        Side("left", train.half("left"), test and test.half("left"), name.startswith("edges2")),
        Side("right", train.half("right"), test and test.half("right"), palette=palette),
        source=name,
        evidence="paired",
        notes=(f"Read {root} as side-by-side pairs.",),
    )


def _cityscapes(root: Path) -> Sides:
    def label_maps(split: str) -> Collection:
        found = _ending(root / "gtFine" / split, "_gtFine_labelIds", "_gtFine_color")
        return drawn(found) if "_gtFine_labelIds." in found.names[0] else found

    # The test split's labels are not public.
    scored = (root / "leftImg8bit/val").is_dir() and (root / "gtFine/val").is_dir()
    splits = ("train", "val") if scored else ("train",)
    photos = [_ending(root / "leftImg8bit" / split, "_leftImg8bit") for split in splits]
    sides = cityscapes(photos, list(map(label_maps, splits)))
    return sides._replace(notes=(f"Read {root} as Cityscapes.",))


def _ending(folder: Path, *endings: str) -> Collection:
    """Takes the images with the first of the `endings` that any has."""
    every = list_images(folder)
    for ending in endings:
        if names := [name for name in every if formats.stem(name).endswith(ending)]:
            return Collection.of_files(folder, names)
    raise InputError(f"{folder} has no *{endings[0]}.png. Unpack Cityscapes' archive again.")


def unused_tests(a: Collection, b: Collection) -> str:
    """A note that offers testA/ and testB/, if they lie beside the sides and look like pairs."""
    beside = [Path(images.origin).parent for images in (a, b)]
    # A root may have been reversed, or its folders given the other way round.
    marks = "BA" if (Path(a.origin).name, Path(b.origin).name) == ("trainB", "trainA") else "AB"
    folders = [parent / f"test{mark}" for parent, mark in zip(beside, marks, strict=True)]
    if a.numbered or b.numbered or not all(folder.is_dir() for folder in folders):
        return ""
    in_a, in_b = (set(map(pairing.key, formats.find(folder, "image"))) for folder in folders)
    if 2 * len(in_a & in_b) <= min(len(in_a), len(in_b)):
        return ""
    first, second = (shlex.quote(str(folder)) for folder in folders)
    return (
        "testA/ and testB/ hold files of the same names. If those are true pairs, score the "
        f"mapping on them with --config.data.pairs_a={first} --config.data.pairs_b={second}"
    )


def _first_with_images(*candidates: Path) -> Collection | None:
    for folder in candidates:
        if folder.is_dir() and (names := formats.find(folder, "image")):
            return Collection.of_files(folder, names)
    return None


def _celeba(root: Path, path: Path, attribute: str) -> Sides:
    """Divides CelebA, in its official or Kaggle layout, by the attributes listed in `path`."""
    images = Collection.of_files(_image_folder(root))
    flags = _read_attributes(path, attribute)
    if partition := find_list(root, "list_eval_partition"):
        train = {row[0] for row in _rows(partition) if row[1:] == ["0"]}
        flags = {name: values for name, values in flags.items() if name in train}
    present = [name for name in images.names if name in flags]
    sides = divide(images, {name: flags[name] for name in present}, attribute)
    notes = [f"Read {root} as CelebA{', train partition only' if partition else ''}."]
    if missing := len(flags) - len(present):
        notes.append(f"{missing} images listed in {path.name} are not in {images.label}.")
    return sides._replace(notes=tuple(notes))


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
    return Sides(a, b, source="celeba", evidence="unpaired")


def find_list(root: Path, stem: str) -> Path | None:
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
