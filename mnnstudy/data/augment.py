"""Random crop, flip and cutout, for many images at once.

Axes: B image, H row, W column, C channel.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Augmentation:
    height: int
    width: int
    kind: str  # crop-flip, crop or none
    cutout: int  # the side of the hidden square, in pixels

    @property
    def padding(self) -> int:
        """4 pixels of 32, and in proportion for other sizes."""
        return 0 if self.kind == "none" else round(min(self.height, self.width) / 8)

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """A row of choices for each image: the crop's corner, the flip, the cutout's corner."""
        shifts = 2 * self.padding + 1
        flips = 2 if self.kind == "crop-flip" else 1
        bounds = (
            shifts,
            shifts,
            flips,
            self.height - self.cutout + 1,
            self.width - self.cutout + 1,
        )
        return torch.stack([torch.randint(n, (count,), generator=generator) for n in bounds], dim=1)

    def apply(self, images_BHWC: Tensor, choices: Tensor) -> Tensor:
        """The images are normalised, so the zeros of padding and cutout are the mean colour."""
        top, left, flipped, hole_top, hole_left = choices.split(1, dim=1)
        image, row, column = (torch.arange(n, device=choices.device) for n in images_BHWC.shape[:3])
        rows_BH = top + row
        columns_BW = left + torch.where(flipped.bool(), column.flip(0), column)
        padded = F.pad(images_BHWC, (0, 0, *[self.padding] * 4))
        crops = padded[image[:, None, None], rows_BH[:, :, None], columns_BW[:, None, :]]
        if self.cutout:
            hidden_BH = (row >= hole_top) & (row < hole_top + self.cutout)
            hidden_BW = (column >= hole_left) & (column < hole_left + self.cutout)
            crops.masked_fill_(hidden_BH[:, :, None, None] & hidden_BW[:, None, :, None], 0)
        return crops
