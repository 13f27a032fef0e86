"""One page or frame of an image: the values that are mapped, and what passes around them."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from mcm.io import no_data, pixels
from mcm.io.pixels import BadImageError, Pixels


class Picture(NamedTuple):
    """An upright image.

    Attributes:
        values: H x W x C, in the stored type, without alpha.
        alpha: The H x W x 1 opacity, over its type's whole range, if it has one.
        declared: The value that its file declares to mean no data.
        is_rgb: False if three channels are separate measurements, which must not be blended.
        white: The value of white, if that is not the top of the type's range.
        border: Which values are zeros that only pad the image, if any are.
    """

    values: np.ndarray
    alpha: np.ndarray | None = None
    declared: float | None = None
    is_rgb: bool = True
    white: int | None = None
    border: np.ndarray | None = None

    @classmethod
    def of_pixels(cls, found: Pixels) -> "Picture":
        values, has_alpha, white = found
        if not has_alpha:
            return cls(values, white=white)
        alpha = pixels.stretched(values[..., -1:], white) if white else values[..., -1:]
        return cls(values[..., :-1], alpha, white=white)

    def joined(self) -> np.ndarray:
        """The values, with any alpha as their last channel."""
        return self.values if self.alpha is None else np.dstack([self.values, self.alpha])

    def missing(self) -> np.ndarray | None:
        """Which values are no measurement, or None if all are one."""
        if self.declared is None and self.values.dtype.kind != "f":
            return self.border
        found = no_data.mask(self.values, self.declared) | np.isinf(self.values)
        if self.border is not None:
            found |= self.border
        return found if found.any() else None

    def measured(self) -> np.ndarray:
        """The values to map: those that are missing or fully transparent show their neighbours'."""
        unknown = self.missing()
        if self.alpha is not None and not self.alpha.all():
            hidden = np.broadcast_to(self.alpha == 0, self.values.shape)
            unknown = hidden if unknown is None else hidden | unknown
        return self.values if unknown is None else no_data.filled(self.values, unknown)

    def flattened(self, background: int) -> np.ndarray:
        """The values as they show on a grey level from 0 to 255."""
        shown = self.joined()
        return Pixels(shown, self.alpha is not None).over(background)

    def check_fits(self, dtype: npt.DTypeLike) -> None:
        """Refuses an output type that has no way to say no data as this picture does."""
        missing = self.missing()
        marks = np.unique([] if missing is None else self.values[missing])
        if (
            np.dtype(dtype).kind != "f"
            and (pixels.rounded(np.nan_to_num(marks), dtype) != marks).any()
        ):
            raise BadImageError(
                f"no data is marked as {marks[0]:g}, which B's {np.dtype(dtype)} values cannot "
                "hold; mark it as 0, or train with B saved as floats"
            )

    def mapped_to(self, output: np.ndarray) -> "Picture":
        """Puts what was not mapped into the `output`, which it changes."""
        if self.declared is not None:
            no_data.avoid(output, self.declared)
        is_alike = output.shape == self.values.shape
        alpha = self.alpha
        if alpha is not None:
            if is_alike:
                hidden = alpha[..., 0] == 0
                output[hidden] = pixels.with_dtype(self.values[hidden], output.dtype)
            alpha = pixels.with_dtype(alpha, output.dtype)
        missing = self.missing()
        if missing is not None and is_alike:
            output[missing] = self.values[missing]
        elif missing is not None:  # Each output channel rests on all of the input's.
            marks = np.take_along_axis(self.values, missing.argmax(2, keepdims=True), 2)
            output[missing.any(2)] = marks[missing.any(2)]
        white = self.white
        if white and (output.dtype != self.values.dtype or output.max() > white):
            white = None
        return self._replace(values=output, alpha=alpha, white=white)
