"""Recognises the folders that well-known data sets come in."""

import dataclasses
from pathlib import Path

from mcm.data.images import celeba, folders, labels
from mcm.data.images.collection import Collection, in_parallel
from mcm.data.images.sides import Side, Sides
from mcm.errors import InputError


def read(root: Path) -> Sides:
    """Reads any layout but CelebA's, which needs an attribute."""
    if not root.is_dir():
        problem = "is not a folder" if root.exists() else "does not exist"
        raise InputError(f"{root} {problem}. Check --config.data.root.")
    if (root / "trainA").is_dir() or (root / "trainB").is_dir():
        return _cycle_gan(root)
    if (root / "leftImg8bit").is_dir() or (root / "gtFine").is_dir():
        return _cityscapes(root)
    if (root / "train").is_dir():
        return _side_by_side(root)
    raise InputError(
        f"{root} is in no known layout: it has no trainA/ and trainB/, train/, leftImg8bit/ and "
        f"gtFine/, or {celeba.ATTRIBUTES}.txt.\n"
        "For two folders of images, set --config.data.a and --config.data.b instead."
    )


def drawn(label_ids: Collection) -> Collection:
    """Shows Cityscapes label ids in their colours."""
    return dataclasses.replace(
        label_ids, read=lambda name, min_side: labels.draw(label_ids.read(name, 0))
    )


def _cycle_gan(root: Path) -> Sides:
    name = root.resolve().name
    a, b = (
        Side(
            side,
            Collection.of_files(root / f"train{side}"),
            _first_with_images(root / f"test{side}", root / f"val{side}"),
            palette=_palette(name) if side == "B" else "",
        )
        for side in "AB"
    )
    return Sides(a, b, source=name, notes=(f"Read {root} as CycleGAN folders.",))


def _side_by_side(root: Path) -> Sides:
    name = root.resolve().name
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
        Side("right", train.half("right"), test and test.half("right"), palette=_palette(name)),
        source=name,
        paired=True,
        notes=(f"Read {root} as side-by-side pairs.",),
    )


def _cityscapes(root: Path) -> Sides:
    def photos(split: str) -> Collection:
        return _ending(root / "leftImg8bit" / split, "_leftImg8bit")

    def label_maps(split: str) -> Collection:
        found = _ending(root / "gtFine" / split, "_gtFine_labelIds", "_gtFine_color")
        return drawn(found) if "_gtFine_labelIds." in found.names[0] else found

    # The test split's labels are not public.
    scored = (root / "leftImg8bit/val").is_dir() and (root / "gtFine/val").is_dir()
    return Sides(
        Side("photos", photos("train"), photos("val") if scored else None),
        Side(
            "labels",
            label_maps("train"),
            label_maps("val") if scored else None,
            palette=labels.PALETTE,
        ),
        source="cityscapes",
        paired=True,
        notes=(f"Read {root} as Cityscapes.",),
    )


def _ending(folder: Path, *endings: str) -> Collection:
    """Takes the images with the first of the `endings` that any has."""
    every = folders.list_images(folder)
    for ending in endings:
        if names := [name for name in every if folders.stem(name).endswith(ending)]:
            return Collection.of_files(folder, names)
    raise InputError(f"{folder} has no *{endings[0]}.png. Unpack Cityscapes' archive again.")


def _first_with_images(*candidates: Path) -> Collection | None:
    for folder in candidates:
        if folder.is_dir() and (names := folders.find_images(folder)):
            return Collection.of_files(folder, names)
    return None


def _palette(root_name: str) -> str:
    return labels.PALETTE if "cityscapes" in root_name.lower() else ""
