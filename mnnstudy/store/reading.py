"""Records and safetensors headers, read from a folder or a bucket."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from pydantic import ValidationError

from mnnstudy.store.location import Location
from mnnstudy.store.records import Record

R = TypeVar("R", bound=Record)


def read_header(path: Location) -> dict[str, Any] | None:
    """Of a safetensors file: its length, the header, the tensors. None unless all are there."""
    try:
        if (size := path.stat().st_size) <= 8:
            return None
        length = int.from_bytes(path.read_range(0, 8), "little")
        header = json.loads(path.read_range(8, length)) if 0 < length <= size - 8 else None
    except (FileNotFoundError, ValueError):
        return None
    if not isinstance(header, dict):
        return None
    ends = [each["data_offsets"][1] for name, each in header.items() if name != "__metadata__"]
    return header if size == 8 + length + max(ends, default=0) else None


def read_records(kind: type[R], paths: list[Location]) -> list[R | None]:
    with ThreadPoolExecutor(readers := paths[0].readers if paths else 1) as pool:
        each = pool.map if readers > 1 else map
        return list(each(partial(read_record, kind), paths))


def read_record(kind: type[R], path: Location) -> R | None:
    """None if the file is missing or damaged."""
    try:
        return kind.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
