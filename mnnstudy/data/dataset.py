"""A decoded data set, and its validation split."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mnnstudy.errors import UserError, listed

MIN_SIDE = 8
MAX_SIDE = 512
VALIDATION_SHARE = 0.2
_VALUES_IN_A_PIECE = 2**19


@dataclass(frozen=True)
class Split:
    images: NDArray[Any]  # image, height, width, channel; uint8 or float32
    labels: NDArray[np.int64]

    def take(self, chosen: NDArray[np.bool_]) -> Self:
        return replace(self, images=self.images[chosen], labels=self.labels[chosen])

    def pieces(self) -> Iterator[NDArray[Any]]:
        """The images in order, a few at a time. There is a piece even if there is no image."""
        count = min(len(self.images), self.images.size // _VALUES_IN_A_PIECE)
        return iter(np.array_split(self.images, max(1, count)))


@dataclass(frozen=True)
class Dataset:
    classes: tuple[str, ...]
    splits: dict[str, Split]  # "train", and "val" and "test" where they exist


def with_validation(dataset: Dataset, source: str) -> Dataset:
    """The data set with a `val` split: its own, or a fifth of each class, whatever the seed."""
    if len(dataset.classes) < 2:
        raise UserError(f"{source}: a classifier needs at least two classes.")
    train = dataset.splits["train"]
    needed = 1 if "val" in dataset.splits else 2
    counts = np.bincount(train.labels, minlength=len(dataset.classes))
    if scarce := [name for name, n in zip(dataset.classes, counts, strict=True) if n < needed]:
        raise UserError(
            f"{source}: each class needs at least {needed} training images."
            f" Add some to, or remove: {listed(scarce)}."
        )
    if "val" in dataset.splits:
        return dataset
    random = np.random.RandomState(0)  # unlike the newer generators, its stream never changes
    held = np.zeros(len(train.labels), dtype=bool)
    for label, count in enumerate(counts):
        members = random.permutation(np.flatnonzero(train.labels == label))
        held[members[: max(1, round(VALIDATION_SHARE * count))]] = True
    halves = {"train": train.take(~held), "val": train.take(held)}
    return Dataset(dataset.classes, dataset.splits | halves)
