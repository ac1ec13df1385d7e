"""The archives of the named data sets: fetched once, checked, and unpacked for a moment."""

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
