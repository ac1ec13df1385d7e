"""The files of named data sets: downloading them, and reading their archives."""

import gzip
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

from mnnstudy.errors import UserError


@dataclass(frozen=True)
class Archive:
    url: str
    md5: str
    # Of what a .gz file holds. Debian's copies are compressed anew, and so have other checksums.
    content_md5: str | None = None

    @property
    def name(self) -> str:
        return unquote(self.url.rpartition("/")[2])

    def is_at(self, path: Path) -> bool:
        with suppress(OSError, EOFError), path.open("rb") as file:
            if hashlib.file_digest(file, "md5").hexdigest() == self.md5:
                return True
            if self.content_md5:
                return (
                    hashlib.md5(gzip.decompress(path.read_bytes())).hexdigest() == self.content_md5
                )
        return False


@contextmanager
def unpacked(archives: Sequence[Archive], folder: Path, into: str = "") -> Iterator[Path]:
    """A scratch folder with the archives' content under `into`. They stay in `folder`."""
    from torchvision.datasets.utils import download_url, extract_archive

    wanted = [archive for archive in archives if not archive.is_at(folder / archive.name)]
    for place, archive in enumerate(wanted):
        path = folder / archive.name
        fault = f" {path} is there, but its MD5 is not {archive.md5}." * path.exists()
        try:
            download_url(archive.url, folder, archive.name, archive.md5)  # it shows its progress
        except (OSError, RuntimeError, HTTPException) as error:
            steps = "".join(
                f"\n  Download {each.url} and put it at {folder / each.name}"
                for each in wanted[place:]
            )
            raise UserError(f"Could not get {archive.name} ({error}).{fault}{steps}") from None
    with TemporaryDirectory(dir=folder) as scratch:
        (target := Path(scratch, into)).mkdir(parents=True, exist_ok=True)
        for archive in archives:
            extract_archive(folder / archive.name, target)
        yield Path(scratch)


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
