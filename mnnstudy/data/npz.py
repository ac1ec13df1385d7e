"""A data set in one .npz file."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile, is_zipfile

import numpy as np
from numpy.typing import NDArray

from mnnstudy.data.dataset import MAX_SIDE, MIN_SIDE, Dataset, Split
from mnnstudy.errors import UserError

Arrays = dict[str, NDArray[Any]]

# The names that a split's images and labels may have, with x or y in place of the braces.
_NAMES = {
    "train": ("train_{}", "{}_train", "{}"),
    "val": ("val_{}", "{}_val", "valid_{}", "{}_valid"),
    "test": ("test_{}", "{}_test"),
}


def read_npz(path: Path) -> Dataset:
    if not is_zipfile(path):
        raise UserError(f"{path}: not an .npz file. Give one, or a folder of class folders.")
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = {name.lower(): _load(file, name) for name in file.files if _is_used(name)}
            if not (pairs := _pairs(arrays)).get("train"):
                raise ValueError(f"expected train_x and train_y, found {', '.join(file.files)}")
        images = {split: _images(arrays[x], x) for split, (x, _) in pairs.items()}
        labels = {
            split: _labels(arrays[y], y, len(images[split])) for split, (_, y) in pairs.items()
        }
        if len({(each.shape[1:], each.dtype) for each in images.values()}) > 1:
            raise ValueError("the images of its splits differ in size or in type")
        classes, labels = _numbered(labels, arrays.get("classes"))
    except (ValueError, BadZipFile) as error:
        raise UserError(f"{path}: {error}.") from None
    return Dataset(classes, {split: Split(images[split], labels[split]) for split in pairs})


def _is_used(name: str) -> bool:
    known = [form.format(axis) for forms in _NAMES.values() for form in forms for axis in "xy"]
    return name.lower() in (*known, "classes")


def _load(file: Any, name: str) -> NDArray[Any]:
    try:
        return file[name]
    except ValueError:
        raise ValueError(f"{name} holds Python objects. Save it as numbers or as str") from None


def _pairs(arrays: Arrays) -> dict[str, tuple[str, str]]:
    """For each split that is there, the names of its images and its labels."""
    pairs: dict[str, tuple[str, str]] = {}
    for split, forms in _NAMES.items():
        for x, y in ((form.format("x"), form.format("y")) for form in forms):
            if x in arrays and y in arrays and len(arrays[x]):
                pairs.setdefault(split, (x, y))
            elif (x in arrays) != (y in arrays):
                raise ValueError(f"{x} and {y} come as a pair, and one is missing")
    return pairs


def _images(array: NDArray[Any], name: str) -> NDArray[Any]:
    if array.ndim == 3:  # too narrow for an image: a signal's steps by its channels
        array = (
            array[:, :, None] if array.shape[2] < MIN_SIDE <= array.shape[1] else array[..., None]
        )
    if array.ndim != 4 or array.dtype.kind not in "biuf":
        raise ValueError(f"{name} should hold numbers as image x height x width [x channel]")
    if array.shape[1] < MIN_SIDE <= array.shape[3]:  # too short for a side: channels come first
        array = array.transpose(0, 2, 3, 1)
    height, width = array.shape[1:3]
    if height < MIN_SIDE or 1 < width < MIN_SIDE or max(height, width) > MAX_SIDE:
        limits = f"{MIN_SIDE} to {MAX_SIDE}"
        raise ValueError(f"the images of {name} are {height}x{width}; a side must be {limits}")
    if array.dtype != np.uint8:
        array = array.astype(np.float32)
        if not np.isfinite(array).all():
            raise ValueError(f"{name} holds NaN or infinity")
    return array


def _labels(array: NDArray[Any], name: str, images: int) -> NDArray[Any]:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim == 2 and np.isin(array, (0, 1)).all() and (array.sum(1) == 1).all():
        array = array.argmax(1)  # one-hot
    if array.shape != (images,):
        raise ValueError(f"{name} should hold one label for each of the {images} images")
    if array.dtype.kind in "SU":
        return array.astype(str)
    if (array != np.round(array)).any():
        raise ValueError(f"{name} should hold whole numbers or text")
    return array.astype(np.int64)


def _numbered(labels: Arrays, names: NDArray[Any] | None) -> tuple[tuple[str, ...], Arrays]:
    """The class names, and the labels as positions among them."""
    values = np.unique(labels["train"])
    for split, found in labels.items():
        if len(strangers := np.setdiff1d(found, values)):
            raise ValueError(f"the {split} label {strangers[0]} has no training image")
    classes = values.astype(str)
    if names is not None and values.dtype.kind == "i":
        if len(names) == len(values):
            classes = names.astype(str)
        elif values[0] >= 0 and values[-1] < len(names):
            classes = names.astype(str)[values]
        else:
            raise ValueError(f"classes has {len(names)} names for {len(values)} different labels")
    numbered = {split: np.searchsorted(values, found) for split, found in labels.items()}
    return tuple(classes.tolist()), numbered
