"""This package's own source files."""

from functools import cache

from mnnstudy.spec.bundled import PACKAGE
from mnnstudy.spec.digest import digest


def source_version(*patterns: str) -> str:
    """A hash of the files that match."""
    paths = sorted(path for pattern in patterns for path in PACKAGE.glob(pattern))
    return digest([path.read_text(encoding="utf-8") for path in paths])[:12]


@cache
def package_version() -> str:
    """A hash of all of mnnstudy's source."""
    return source_version("**/*.py")
