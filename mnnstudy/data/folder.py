"""A data set as a folder of class folders, with or without train, val and test above them."""

import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from mnnstudy.data.dataset import MIN_SIDE, Dataset, Split
from mnnstudy.errors import UserError

MAX_NATIVE_SIDE = 128  # images of one size up to this are kept as they are
RESIZED_SIDE = 64  # any others get the paper's size for photographs

_SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
# Pillow goes by content, and for some other formats would run an outside program.
_FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")
# Pillow cannot read an iPhone's photographs. They are refused by name, and not passed over.
_SUFFIXES = (
    *(suffix for suffix, kind in Image.registered_extensions().items() if kind in _FORMATS),
    ".heic",
    ".heif",
)

# For each split, the image files of each class.
Listing = dict[str, dict[str, list[Path]]]


def list_images(root: Path) -> Listing:
    folders = _subfolders(root)
    if not any(_SPLITS.get(folder.name.lower()) == "train" for folder in folders):
        return {"train": _classes(root)}
    listing: Listing = {}
    for folder in folders:
        split = _SPLITS.get(folder.name.lower())
        if split in listing:
            raise UserError(f"{root}: two folders stand for the {split} split. Keep one.")
        if split is None and _images(folder):
            raise UserError(f"{folder}: beside train, only val and test may hold images.")
        if split == "train" or (split and _images(folder)):
            listing[split] = _classes(folder)
    return listing


def read_folder(root: Path, listing: Listing) -> Dataset:
    classes = sorted(listing["train"])
    for split, found in listing.items():
        if strangers := sorted(found.keys() - set(classes)):
            raise UserError(f"{root}: the class '{strangers[0]}' is in {split} but not in train.")
    files = {
        split: [(path, label) for label, name in enumerate(classes) for path in found.get(name, [])]
        for split, found in listing.items()
    }
    with warnings.catch_warnings(), ThreadPoolExecutor(os.cpu_count()) as pool:
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        size, mode = _common_form([path for pairs in files.values() for path, _ in pairs])
        splits = {}
        for split, pairs in files.items():
            images = pool.map(lambda pair: _decode(pair[0], size, mode), pairs)
            shape = (size[1], size[0], len(mode))
            splits[split] = Split(
                np.fromiter(images, np.dtype((np.uint8, shape)), count=len(pairs)),
                np.array([label for _, label in pairs], dtype=np.int64),
            )
    return Dataset(tuple(classes), splits)


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not _is_clutter(path.name))


def _classes(folder: Path) -> dict[str, list[Path]]:
    # macOS spells accents in file names apart from their letters.
    classes = {normalize("NFC", each.name): _images(each) for each in _subfolders(folder)}
    if not any(classes.values()):
        raise UserError(f"{folder}: expected a folder of images for each class, as in cat/1.png.")
    return classes


def _images(folder: Path) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not _is_clutter(name))
        images = (name for name in sorted(names) if name.lower().endswith(_SUFFIXES))
        found += [Path(parent, name) for name in images if not _is_clutter(name)]
    return found


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise UserError(f"{path}: over {Image.MAX_IMAGE_PIXELS:,} pixels. Scale it down.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"{path}: not a readable image ({error}). Remove or replace it.") from None


def _common_form(paths: list[Path]) -> tuple[tuple[int, int], str]:
    """The size and the mode, grey or colour, that all the images will have."""
    sizes: set[tuple[int, int]] = set()
    modes = set()
    for path in paths:
        with _opened(path) as image:
            if len(sizes) < 2:
                sizes.add(_upright_size(image))
            modes.add(Image.getmodebase(image.mode))
    size = sizes.pop()
    if sizes or min(size) < MIN_SIDE or max(size) > MAX_NATIVE_SIDE:
        size = (RESIZED_SIDE, RESIZED_SIDE)
    return size, "L" if modes == {"L"} else "RGB"


def _upright_size(image: Image.Image) -> tuple[int, int]:
    width, height = image.size
    is_turned = width != height and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
    return (height, width) if is_turned else (width, height)


def _decode(path: Path, size: tuple[int, int], mode: str) -> NDArray[np.uint8]:
    with _opened(path) as opened:
        opened.draft(None, (2 * max(size),) * 2)  # a large JPEG decodes faster at a smaller scale
        image = ImageOps.exif_transpose(opened)
        if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, not scale them
            image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        image = image.convert(mode)
        if image.size != size:
            image = ImageOps.fit(image, size)
        return np.atleast_3d(np.asarray(image))
