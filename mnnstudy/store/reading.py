"""Records read from a folder or a bucket."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from pydantic import ValidationError
from safetensors import safe_open

from mnnstudy.errors import UserError
from mnnstudy.store.bucket import REQUESTS_AT_ONCE, BucketPath
from mnnstudy.store.files import Location
from mnnstudy.store.records import Record

R = TypeVar("R", bound=Record)


def read_metadata(path: Location) -> dict[str, str]:
    """Of a safetensors file, which begins with its header's length and then the header."""
    if isinstance(path, BucketPath):
        header = path.read_range(8, int.from_bytes(path.read_range(0, 8), "little"))
        return dict(
            json.JSONDecoder().raw_decode(header.decode(errors="replace"))[0]["__metadata__"]
        )
    with safe_open(path, "numpy") as file:
        return dict(file.metadata())


def read_records(kind: type[R], paths: list[Location]) -> list[R]:
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        each = pool.map if paths and isinstance(paths[0], BucketPath) else map
        return [record for record in each(partial(read_record, kind), paths) if record]


def read_record(kind: type[R], path: Location) -> R | None:
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise UserError(f"{path} is damaged. Restore it from a backup.") from None
