"""A data set's images as pictures for people."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mnnstudy.data.dataset import Dataset

SHEET_COLUMNS = 20
_TILE = 32  # pixels


def picture(pixels: NDArray[Any]) -> Image.Image:
    """Row by column by channel, in any units. All but 8-bit colour gets full contrast."""
    if pixels.shape[1] == 1:  # a signal: a row for each channel
        pixels = pixels[:, 0].T
    elif pixels.shape[2] != 3:
        pixels = pixels.mean(axis=2)
    if pixels.dtype != np.uint8:
        pixels = (255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)).astype(np.uint8)
    return Image.fromarray(np.asarray(pixels)).convert("RGB")


def as_png(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def class_sheet(dataset: Dataset) -> bytes:
    """A PNG with the first training image of each class, in rows of `SHEET_COLUMNS`."""
    train = dataset.splits["train"]
    rows = -(-len(dataset.classes) // SHEET_COLUMNS)
    sheet = Image.new("RGB", (_TILE * SHEET_COLUMNS, _TILE * rows), "white")
    for label, first in zip(*np.unique(train.labels, return_index=True), strict=True):
        row, column = divmod(int(label), SHEET_COLUMNS)
        tile = picture(train.images[first]).resize((_TILE, _TILE))
        sheet.paste(tile, (_TILE * column, _TILE * row))
    return as_png(sheet)
