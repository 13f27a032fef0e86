"""Sample sheets of images: one column an input, one row a mapping."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mcm.reporting.figures import Panels

_COLUMNS = 12
_CELL, _GAP, _LABEL_WIDTH = 64, 3, 160  # pixels


def draw(panels: Panels) -> bytes:
    rows = {"input": panels.inputs, **panels.outputs, "B (unpaired)": panels.reference}
    columns = min(_COLUMNS, len(panels.inputs))
    pitch = _CELL + _GAP
    sheet = Image.new("RGB", (_LABEL_WIDTH + columns * pitch, len(rows) * pitch + _GAP), "#e8eaed")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(size=14)
    for row, (label, images) in enumerate(rows.items()):
        top = _GAP + row * pitch
        pen.text((8, top + _CELL // 2), label, fill="black", font=font, anchor="lm")
        for column, image in enumerate(images[:columns]):
            sheet.paste(_cell(image), (_LABEL_WIDTH + column * pitch, top))
    buffer = io.BytesIO()
    sheet.save(buffer, "png")
    return buffer.getvalue()


def _cell(image: np.ndarray) -> Image.Image:
    pixels = np.rint(np.broadcast_to(image, (*image.shape[:2], 3)) * 255).astype(np.uint8)
    method = Image.Resampling.NEAREST if len(image) <= _CELL else Image.Resampling.BICUBIC
    return Image.fromarray(pixels).resize((_CELL, _CELL), method)
