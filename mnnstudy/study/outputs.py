"""Files that commands write among the user's own."""

from pathlib import Path

from mnnstudy.errors import UserError

_PAGE_MARK = " · mnnstudy</title>".encode()
_HEAD_BYTES = 2**16


def page_path(output: str | Path) -> Path:
    """Where an HTML page may be written."""
    path = Path(output).expanduser()
    if path.exists() and not path.is_file():  # such as /dev/stdout
        return path
    require_own(path := path.resolve(), _PAGE_MARK)
    if path.suffix.lower() not in ("", ".html", ".htm"):
        raise UserError(f"{path}: the page is HTML. Name a file that ends in .html.")
    return path


def require_own(path: Path, mark: bytes) -> None:
    """That the file is absent or empty, or has near its start the mark of ours of its kind."""
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if head and mark not in head:
            raise UserError(f"{path} exists, and mnnstudy did not write it. Name another with -o.")
