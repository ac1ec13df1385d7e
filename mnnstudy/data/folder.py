"""A data set as a folder of class folders, with or without train, val and test above them."""

from pathlib import Path
from unicodedata import normalize

import numpy as np
from PIL import ExifTags, Image

from mnnstudy.data.dataset import MIN_SIDE, Dataset, Split
from mnnstudy.data.images import decode_files, find_images, is_clutter, opened, refusing_bombs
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
        if split is None and find_images(folder):
            raise UserError(f"{folder}: beside train, only val and test may hold images.")
        if split == "train" or (split and find_images(folder)):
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
    with refusing_bombs():
        size, mode = _common_form([path for pairs in files.values() for path, _ in pairs])
    splits = {
        split: Split(
            decode_files([path for path, _ in pairs], size, mode),
            np.array([label for _, label in pairs], dtype=np.int64),
        )
        for split, pairs in files.items()
    }
    return Dataset(tuple(classes), splits)


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not is_clutter(path.name))


def _classes(folder: Path) -> dict[str, list[Path]]:
    # macOS spells accents in file names apart from their letters.
    classes = {normalize("NFC", each.name): find_images(each) for each in _subfolders(folder)}
    if not any(classes.values()):
        raise UserError(f"{folder}: expected a folder of images for each class, as in cat/1.png.")
    return classes


def _common_form(paths: list[Path]) -> tuple[tuple[int, int], str]:
    """The size and the mode, grey or colour, that all the images will have."""
    sizes: set[tuple[int, int]] = set()
    modes = set()
    for path in paths:
        with opened(path) as image:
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
