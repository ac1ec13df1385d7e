"""The data sets that have a name."""

from pathlib import Path

import numpy as np

from mnnstudy.data.dataset import Dataset, Split
from mnnstudy.errors import UserError
from mnnstudy.spec.datasets import NAMED_DATASETS


def read_digits(downloads: Path) -> Dataset:
    """scikit-learn's 1,797 digits. Every fifth image of each class is the test split."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    everything = Split(digits.images[..., None].astype(np.uint8), digits.target.astype(np.int64))
    test = np.zeros(len(everything.labels), dtype=bool)
    for label in digits.target_names:
        test[np.flatnonzero(everything.labels == label)[4::5]] = True
    splits = {"train": everything.take(~test), "test": everything.take(test)}
    return Dataset(tuple(map(str, digits.target_names)), splits)


def read_cifar100(downloads: Path) -> Dataset:
    from torchvision.datasets import CIFAR100

    try:
        train = CIFAR100(downloads, train=True, download=True)
        test = CIFAR100(downloads, train=False)
    except (OSError, RuntimeError) as error:
        raise UserError(
            f"Could not get CIFAR-100 ({error})."
            f" Download {CIFAR100.url} and put it at {downloads / CIFAR100.filename}."
        ) from None
    splits = {
        name: Split(part.data, np.array(part.targets, dtype=np.int64))
        for name, part in (("train", train), ("test", test))
    }
    return Dataset(tuple(train.classes), splits)


# By fingerprint: the value of white, where 8-bit data does not use 255 for it.
WHITES = {NAMED_DATASETS["digits"].fingerprint: 16.0}

READERS = {"digits": read_digits, "cifar100": read_cifar100}
