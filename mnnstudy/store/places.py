"""Where a store is, and where a machine keeps its part of one that is in a bucket."""

import os
import re
from pathlib import Path

from mnnstudy.errors import UserError
from mnnstudy.store.bucket import SCHEME, BucketPath
from mnnstudy.store.files import Location


def cache_folder() -> Path:
    """Where this machine keeps what it needs of stores that are in buckets."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "mnnstudy")
    return Path(os.environ.get("MNNSTUDY_CACHE") or usual).expanduser().resolve()


def root_of(place: str) -> Location:
    place = re.sub("^s3:/+", SCHEME, place)  # `Path` makes one slash of two
    if place.startswith(SCHEME) and "@" not in place:
        return BucketPath.of(place)
    if "://" in place:
        raise UserError(
            "A store is a folder or s3://BUCKET/FOLDER, with any keys in AWS_ variables."
        )
    if (root := Path(place).expanduser().resolve()).is_file():
        raise UserError(f"{place} is a file. A store is a folder.")
    return root
