"""Known groupings of a data set's classes, to compare learned hierarchies with."""

from pathlib import Path

from mnnstudy.errors import UserError
from mnnstudy.spec.datasets import CIFAR100_GROUPS
from mnnstudy.spec.groups import Group, read_groups

Taxonomy = tuple[Group, ...]


def known_taxonomy(classes: tuple[str, ...]) -> Taxonomy | None:
    """CIFAR-100's coarse classes, if these are its fine ones, by whatever way they came."""
    labels = {name: label for label, name in enumerate(classes)}
    groups = {name: members.split() for name, members in CIFAR100_GROUPS.items()}
    if sorted(classes) != sorted(name for members in groups.values() for name in members):
        return None
    return tuple(Group(name, tuple(map(labels.__getitem__, groups[name]))) for name in groups)


def read_taxonomy(path: Path, classes: tuple[str, ...]) -> Taxonomy:
    groups = read_groups(path, classes)
    placed: dict[int, str] = {}
    for group in groups:
        for label in group.classes:
            if placed.setdefault(label, group.name) != group.name:
                where = f"'{classes[label]}' is in both {placed[label]} and {group.name}"
                raise UserError(f"{path}: {where}. A taxonomy gives each class one group.")
    return groups
