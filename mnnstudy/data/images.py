"""Image files as people have them, decoded to arrays of one size."""

import os
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from mnnstudy.errors import UserError

_FILES_IN_A_TASK = 16
# Pillow goes by content, and for some other formats would run an outside program.
_FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")
# Pillow cannot read an iPhone's photographs. They are refused by name, and not passed over.
_SUFFIXES = (
    *(suffix for suffix, kind in Image.registered_extensions().items() if kind in _FORMATS),
    ".heic",
    ".heif",
)


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def find_images(folder: Path) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        images = (name for name in sorted(names) if name.lower().endswith(_SUFFIXES))
        found += [Path(parent, name) for name in images if not is_clutter(name)]
    return found


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise UserError(f"{path}: over {Image.MAX_IMAGE_PIXELS:,} pixels. Scale it down.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"{path}: not a readable image ({error}). Remove or replace it.") from None


@contextmanager
def refusing_bombs() -> Iterator[None]:
    """Pillow only warns of an image up to twice its limit. Enter this outside any threads."""
    with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
        yield


def decode_files(paths: Sequence[Path], size: tuple[int, int], mode: str) -> NDArray[np.uint8]:
    """Image by row by column by channel. `size` is width and height, and `mode` L or RGB."""
    pixels = np.empty((len(paths), size[1], size[0], len(mode)), dtype=np.uint8)

    def decode(start: int) -> None:
        for row, path in enumerate(paths[start : start + _FILES_IN_A_TASK], start):
            with opened(path) as image:
                image.draft(None, (2 * max(size),) * 2)  # a large JPEG decodes faster when scaled
                pixels[row] = fitted(ImageOps.exif_transpose(image), size, mode)

    with refusing_bombs(), ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(decode, range(0, len(paths), _FILES_IN_A_TASK)))
    return pixels


def fitted(image: Image.Image, size: tuple[int, int], mode: str) -> NDArray[np.uint8]:
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, not scale them
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    image = image.convert(mode)
    return np.atleast_3d(np.asarray(image if image.size == size else ImageOps.fit(image, size)))
