"""A hierarchy given as a file: each superclass's name, with the names of its classes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from mnnstudy.errors import UserError, suggestion
from mnnstudy.spec.document import as_list, parse_file, read_text


@dataclass(frozen=True)
class Group:
    name: str
    classes: tuple[int, ...]


def read_groups(
    path: Path, classes: tuple[str, ...], text_of: Callable[[Path], str] = read_text
) -> tuple[Group, ...]:
    labels = {normalize("NFC", name): label for label, name in enumerate(classes)}
    groups = []
    for key, value in parse_file(text_of(path), path).items():
        names = [normalize("NFC", str(name)) for name in as_list(value or [])]
        if not names:
            raise key.error("the group is empty. List its classes, or remove it.")
        for name in names:
            if name not in labels:
                raise key.error(f"the data has no class '{name}'. {suggestion(name, classes)}")
        groups.append(Group(str(key), tuple(sorted({labels[name] for name in names}))))
    placed = {label for group in groups for label in group.classes}
    if missing := [name for name, label in labels.items() if label not in placed]:
        raise UserError(f"{path}: every class needs a group. Add: {', '.join(missing)}.")
    return tuple(groups)
