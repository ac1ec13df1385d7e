"""A data set written as .npy files, a piece at a time, so that it need not fit in memory."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from mnnstudy.data.dataset import Dataset, Split
from mnnstudy.spec.datasets import DATA_INFO
from mnnstudy.spec.digest import digest

Summary = tuple[tuple[int, ...], str, str]  # an array's shape, type and hash


def save(dataset: Dataset, folder: Path) -> str:
    """Returns the fingerprint of the content. Stores hold those, so its form must never change."""
    moments, arrays = _Moments(), {}
    for name, split in dataset.splits.items():
        watch = moments.add if name == "train" else lambda _: None
        images = _save_images(split, folder / f"{name}-images.npy", watch)
        np.save(folder / f"{name}-labels.npy", labels := np.ascontiguousarray(split.labels))
        labels_hash = hashlib.sha256(labels.data).hexdigest()
        arrays[name] = [images, (labels.shape, str(labels.dtype), labels_hash)]
    info = {"classes": dataset.classes, "splits": list(dataset.splits), **moments.statistics()}
    (folder / DATA_INFO).write_text(json.dumps(info))
    return digest(dataset.classes, arrays)


def _save_images(split: Split, path: Path, watch: Callable[[NDArray[Any]], None]) -> Summary:
    content = hashlib.sha256()
    with path.open("wb") as file:
        for piece in map(np.ascontiguousarray, split.pieces()):
            if not file.tell():
                shape = (len(split.labels), *piece.shape[1:])
                header = npy.header_data_from_array_1_0(piece) | {"shape": shape}
                npy.write_array_header_1_0(file, header)
            file.write(piece.data)
            content.update(piece.data)
            watch(piece)
    return shape, str(piece.dtype), content.hexdigest()


class _Moments:
    """Each channel's sums, about the first pixel's value so that a constant channel's are 0."""

    def __init__(self) -> None:
        self._pixels = 0
        self._first = self._sums = self._squares = np.zeros(1)

    def add(self, images: NDArray[Any]) -> None:
        if not self._pixels:
            self._first = images[0, 0, 0].astype(np.float64)
        channels = images.reshape(-1, images.shape[3]).T.astype(np.float64, order="C")
        channels -= self._first[:, None]
        self._pixels += channels.shape[1]
        self._sums = self._sums + channels.sum(axis=1)
        self._squares = self._squares + np.einsum("cp,cp->c", channels, channels)

    def statistics(self) -> dict[str, list[float]]:
        offset = self._sums / self._pixels
        variance = self._squares / self._pixels - offset**2
        return {
            "mean": ((self._sums + self._first * self._pixels) / self._pixels).tolist(),
            "std": np.sqrt(np.where(variance > 0, variance, 1.0)).tolist(),
        }
