"""Cuts mcm's built-in colour photos from scikit-image's sample data, and writes their credits.

    pip install scikit-image
    python -m scripts.cut_photos

Each output is a photo's middle at its own scale, a whole number of tiles high and wide.
"""

import argparse
from pathlib import Path

from PIL import Image
from skimage import data

from mcm.data.builtin import photos

# The rows and columns of tiles, and the credit in the docstring of skimage.data's function.
# The last two are large and of few colours, so only part of each is kept.
_SOURCES = {
    "astronaut": (8, 8, "Eileen Collins, from NASA's Great Images database. Public domain."),
    "chelsea": (4, 7, "Chelsea the cat, by Stefan van der Walt. CC0."),
    "coffee": (6, 9, "A cup, by Rachel Michetti, courtesy of Pikolo Espresso Bar. CC0."),
    "rocket": (6, 10, "Falcon 9 with DSCOVR, by SpaceX. Public domain."),
    "hubble_deep_field": (11, 11, "The Hubble eXtreme Deep Field, by NASA. Public domain."),
    "retina": (12, 12, "A retina, by Mikael Häggström (doi:10.15347/wjm/2014.008). CC0 1.0."),
}
_HEADING = """\
These photos are cropped from scikit-image's sample data and saved as JPEG by
scripts/cut_photos.py. Makers and licences are as the documentation of skimage.data gives them.
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=photos.FOLDER)
    output = parser.parse_args().output
    output.mkdir(parents=True, exist_ok=True)
    lines = [_HEADING]
    for name in photos.NAMES:
        rows, columns, credit = _SOURCES[name]
        whole = getattr(data, name)()
        height, width = rows * photos.TILE, columns * photos.TILE
        # On the 8-pixel grid of the sources that are JPEGs, so that saving them again loses little.
        top, left = (len(whole) - height) // 16 * 8, (whole.shape[1] - width) // 16 * 8
        path = output / f"{name}.jpg"
        middle = Image.fromarray(whole[top : top + height, left : left + width])
        middle.save(path, quality=92, subsampling="4:4:4", optimize=True)
        lines.append(f"{path.name}: {credit}")
        print(f"{path}: {width} x {height}, {path.stat().st_size:,} bytes")
    (output / "CREDITS").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
