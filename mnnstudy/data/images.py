"""Image files as people have them, decoded to arrays of one size."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from mnnstudy.data.listing import FORMATS, image_files
from mnnstudy.data.workers import in_pieces
from mnnstudy.errors import UserError

T = TypeVar("T")
Size = tuple[int, int]  # width and height

_MOST_FAULTS = 20


def find_images(folder: Path) -> list[Path]:
    return list(map(Path, image_files(folder)))


def read_each(read: Callable[[Image.Image], T], files: Sequence[str]) -> Iterator[list[T]]:
    """What `read` makes of each image, a few at a time. Names all that it cannot read."""
    faults: list[str] = []
    for found, failed in in_pieces(partial(_read_some, read), files):
        faults += failed
        if len(faults) >= _MOST_FAULTS:
            raise UserError("\n".join([*faults[:_MOST_FAULTS], "There may be more."]))
        if not faults:
            yield found
    if faults:
        raise UserError("\n".join(faults))


def decoded(files: Sequence[str], size: Size, mode: str) -> Iterator[NDArray[np.uint8]]:
    """A few images at a time, as image by row by column by channel. `mode` is L or RGB."""
    return map(np.stack, read_each(partial(_upright, size, mode), files))


def decode_files(paths: Sequence[Path], size: Size, mode: str) -> NDArray[np.uint8]:
    """All of them in one array."""
    pixels, row = np.empty((len(paths), size[1], size[0], len(mode)), dtype=np.uint8), 0
    for piece in decoded(list(map(str, paths)), size, mode):
        pixels[row : row + len(piece)] = piece
        row += len(piece)
    return pixels


def fitted(image: Image.Image, size: Size, mode: str) -> NDArray[np.uint8]:
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, not scale them
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    elif image.mode == "F" and np.max(np.asarray(image)) <= 1:  # and would make these black
        image = Image.fromarray((np.asarray(image) * 255).round().clip(0).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    image = image if image.mode == mode else image.convert(mode)
    return np.atleast_3d(np.asarray(image if image.size == size else ImageOps.fit(image, size)))


def _upright(size: Size, mode: str, image: Image.Image) -> NDArray[np.uint8]:
    image.draft(None, (2 * max(size),) * 2)  # a large JPEG decodes faster when scaled
    ImageOps.exif_transpose(image, in_place=True)
    return fitted(image, size, mode)


def _read_some(read: Callable[[Image.Image], T], files: Sequence[str]) -> tuple[list[T], list[str]]:
    found, faults = [], []
    with warnings.catch_warnings(action="ignore"):  # of odd metadata in images that read well
        # Pillow only warns of an image up to twice its limit.
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        for file in files:
            try:
                with Image.open(file, formats=FORMATS) as image:
                    found.append(read(image))
            except Exception as error:  # a damaged file makes Pillow raise almost anything
                faults.append(f"{file}: {_fault(file, error)}")
    return found, faults


def _fault(file: str, error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
        return f"over {Image.MAX_IMAGE_PIXELS:,} pixels. Scale it down."
    if file.lower().endswith((".heic", ".heif")):
        return "not a readable image (HEIC). Export it as JPEG."
    is_unknown = isinstance(error, UnidentifiedImageError)
    cause = "unknown format" if is_unknown else getattr(error, "strerror", None) or error
    return f"not a readable image ({cause}). Remove or replace it."
