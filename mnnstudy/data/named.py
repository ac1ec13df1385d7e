"""The data sets that have a name, prepared as the papers say."""

import os
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnnstudy.data.dataset import Dataset, Split
from mnnstudy.data.downloads import Archive, unpacked
from mnnstudy.data.images import decode_files, find_images
from mnnstudy.spec.datasets import NAMED_DATASETS

_MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist/"
_FASHION = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"
_TORONTO = "https://www.cs.toronto.edu/~kriz/"
_CALTECH = "https://data.caltech.edu/records/"
_UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases/"

ARCHIVES = {
    "mnist": [
        Archive(f"{_MNIST}train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"),
        Archive(f"{_MNIST}train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"),
        Archive(f"{_MNIST}t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"),
        Archive(f"{_MNIST}t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"),
    ],
    "fashion-mnist": [
        Archive(
            f"{_FASHION}train-images-idx3-ubyte.gz",
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "f4a8712d7a061bf5bd6d2ca38dc4d50a",
        ),
        Archive(
            f"{_FASHION}train-labels-idx1-ubyte.gz",
            "25c81989df183df01b3e8a0aad5dffbe",
            "9018921c3c673c538a1fc5bad174d6f9",
        ),
        Archive(
            f"{_FASHION}t10k-images-idx3-ubyte.gz",
            "bef4ecab320f06d8554ea6380940ec79",
            "8181f5470baa50b63fa0f6fddb340f0a",
        ),
        Archive(
            f"{_FASHION}t10k-labels-idx1-ubyte.gz",
            "bb300cfdad3c16e7a12a480ee83cd310",
            "15d484375f8d13e6eb1aabb0c3f46965",
        ),
    ],
    "cifar10": [Archive(f"{_TORONTO}cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a")],
    "cifar100": [Archive(f"{_TORONTO}cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85")],
    "caltech101": [
        Archive(f"{_CALTECH}mzrjq-6wc02/files/caltech-101.zip", "3138e1922a9193bfa496528edbbc45d0")
    ],
    "caltech256": [
        Archive(
            f"{_CALTECH}nyy15-4j048/files/256_ObjectCategories.tar",
            "67b4f42ca05d46448c6bb8ecd2220f6d",
        )
    ],
    "tiny-imagenet": [
        Archive(
            "http://cs231n.stanford.edu/tiny-imagenet-200.zip", "90528d7ca1a48142e341f4ef8d21d0de"
        )
    ],
    "uci-har": [
        Archive(f"{_UCI}00240/UCI%20HAR%20Dataset.zip", "53e099237392e0b9602f8c38f578bd8f")
    ],
}
# By fingerprint: the value of white, where 8-bit data does not use 255 for it.
WHITES = {NAMED_DATASETS["digits"].fingerprint: 16.0}

_SIZE = (64, 64)


def read_named(name: str, downloads: Path) -> Dataset:
    if name == "digits":
        return _digits()
    reader, into = _READERS[name]
    # The two MNISTs' files have the same names.
    folder = downloads / name if len(ARCHIVES[name]) > 1 else downloads
    with unpacked(ARCHIVES[name], folder, into) as root:
        return reader(root)


def _digits() -> Dataset:
    from sklearn.datasets import load_digits

    digits = load_digits()
    everything = _split(digits.images.astype(np.uint8), digits.target)
    return _with_test(list(map(str, digits.target_names)), everything)


def _split(images: Any, labels: Any) -> Split:
    pixels = np.asarray(images)
    return Split(
        pixels if pixels.ndim == 4 else pixels[..., None], np.asarray(labels).astype(np.int64)
    )


def _with_test(classes: list[str], everything: Split) -> Dataset:
    """For data without a test split of its own: every fifth image of each class."""
    test = np.zeros(len(everything.labels), dtype=bool)
    for label in range(len(classes)):
        test[np.flatnonzero(everything.labels == label)[4::5]] = True
    return Dataset(tuple(classes), {"train": everything.take(~test), "test": everything.take(test)})


def _arrays(loader: str, name: str) -> Callable[[Path], Dataset]:
    def read(root: Path) -> Dataset:
        from torchvision import datasets

        parts = {
            split: getattr(datasets, loader)(root, split == "train") for split in ("train", "test")
        }
        splits = {split: _split(part.data, part.targets) for split, part in parts.items()}
        return Dataset(NAMED_DATASETS[name].classes, splits)

    return read


def _caltech101(root: Path) -> Dataset:
    from torchvision.datasets import Caltech101
    from torchvision.datasets.utils import extract_archive

    extract_archive(root / "caltech-101" / "101_ObjectCategories.tar.gz", root / "caltech101")
    found = Caltech101(root)  # which leaves out the background class
    return _photographs(found, found.categories)


def _caltech256(root: Path) -> Dataset:
    from torchvision.datasets import Caltech256

    found = Caltech256(root)
    names = [folder.partition(".")[2] for folder in found.categories]
    return _photographs(found, names[: names.index("clutter")])


def _photographs(found: Any, classes: list[str]) -> Dataset:
    """Scaled to 64x64 whatever their shape, with the grey ones in colour."""

    def scaled(row: int) -> NDArray[np.uint8]:
        with found[row][0] as image:
            return np.asarray(image.convert("RGB").resize(_SIZE))

    rows = [row for row, label in enumerate(found.y) if label < len(classes)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return _with_test(classes, _split(list(pool.map(scaled, rows)), np.take(found.y, rows)))


def _tiny_imagenet(root: Path) -> Dataset:
    """Its own test images have no labels, so its validation images are the test split."""
    root /= "tiny-imagenet-200"

    def columns(path: Path) -> dict[str, str]:
        return dict(line.split("\t")[:2] for line in path.read_text(encoding="utf-8").splitlines())

    ids, words = sorted((root / "wnids.txt").read_text().split()), columns(root / "words.txt")
    names = [words[each].partition(",")[0] for each in ids]
    counts = Counter(names)
    classes = [
        name if counts[name] == 1 else f"{name} {id_}" for name, id_ in zip(names, ids, strict=True)
    ]
    annotated = columns(root / "val" / "val_annotations.txt")
    files = {
        "train": {file: each for each in ids for file in find_images(root / "train" / each)},
        "test": {root / "val" / "images" / name: each for name, each in annotated.items()},
    }
    splits = {
        split: _split(
            decode_files(list(found), _SIZE, "RGB"), np.searchsorted(ids, list(found.values()))
        )
        for split, found in files.items()
    }
    return Dataset(tuple(classes), splits)


def _uci_har(root: Path) -> Dataset:
    """Windows of nine signals. They overlap, so every fifth training subject is held out whole."""
    root /= "UCI HAR Dataset"
    signals = [
        f"{kind}_{axis}" for kind in ("body_acc", "body_gyro", "total_acc") for axis in "xyz"
    ]
    splits = {}
    for split in ("train", "test"):
        files = [root / split / "Inertial Signals" / f"{name}_{split}.txt" for name in signals]
        windows = np.stack([np.loadtxt(file, dtype=np.float32) for file in files], axis=2)
        splits[split] = _split(windows[:, :, None], np.loadtxt(root / split / f"y_{split}.txt") - 1)
    subjects = np.loadtxt(root / "train" / "subject_train.txt")
    held = np.isin(subjects, np.unique(subjects)[4::5])
    splits |= {"train": splits["train"].take(~held), "val": splits["train"].take(held)}
    return Dataset(NAMED_DATASETS["uci-har"].classes, splits)


# Each with the folder that its archives are unpacked into.
_READERS: dict[str, tuple[Callable[[Path], Dataset], str]] = {
    "mnist": (_arrays("MNIST", "mnist"), "MNIST/raw"),
    "fashion-mnist": (_arrays("FashionMNIST", "fashion-mnist"), "FashionMNIST/raw"),
    "cifar10": (_arrays("CIFAR10", "cifar10"), ""),
    "cifar100": (_arrays("CIFAR100", "cifar100"), ""),
    "caltech101": (_caltech101, ""),
    "caltech256": (_caltech256, "caltech256"),
    "tiny-imagenet": (_tiny_imagenet, ""),
    "uci-har": (_uci_har, ""),
}
