"""A photo that is to be redrawn, in whole or in part."""

from dataclasses import dataclass

import cv2
import numpy as np

from gccg_ros.errors import GccgError
from gccg_ros.imagine.rasters import Given, Raster, read_raster

_USUAL_AMOUNT = 0.6
_FADED_IN_AMOUNT = 0.3
"""Below it an edit fades into the photo: the network changes fine detail however little noise
it is given."""


@dataclass(frozen=True)
class Edit:
    photo: Raster
    redrawn: np.ndarray
    """Whether each pixel may change."""
    amount: float
    """The share of the way to pure noise from which those pixels are drawn."""

    def laid_on_photo(self, image: np.ndarray) -> np.ndarray:
        photo = self.photo.rgb()
        if (share := self.amount / _FADED_IN_AMOUNT) < 1:
            image = cv2.addWeighted(image, share, photo, 1 - share, 0)
        np.copyto(image, photo, where=~self.redrawn[..., None])
        return image


def read_edit(image: Given | None, mask: Given | None, amount: float | None) -> Edit | None:
    if image is None:
        if mask is not None or amount is not None:
            raise GccgError("A mask and an amount are for editing. Give the photo as --image.")
        return None
    if amount is None:
        amount = _USUAL_AMOUNT if mask is None else 1.0
    if not 0 <= amount <= 1:
        raise GccgError(f"The amount is {amount:g}. Give 0 (no change) to 1 (all new).")
    photo = read_raster(image)
    redrawn = np.full(photo.shape, amount > 0)
    if mask is not None:
        redrawn &= _white(read_raster(mask, "the mask"), photo)
    if photo.alpha is not None:
        redrawn &= photo.alpha > 0
    return Edit(photo, redrawn, amount)


def _white(mask: Raster, photo: Raster) -> np.ndarray:
    if mask.shape != photo.shape:
        sizes = (" x ".join(map(str, each.shape[::-1])) for each in (mask, photo))
        raise GccgError(
            f"{mask.origin} has {next(sizes)} pixels, and the photo {next(sizes)}. "
            "Draw the mask on the photo itself."
        )
    mask.require_on(photo.footprint)
    if not (white := mask.whiteness() > 0.5).any():
        raise GccgError(f"{mask.origin} has nothing white. Paint what is to be redrawn in white.")
    return white
