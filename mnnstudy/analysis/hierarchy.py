"""A run's hierarchy as groups of class names."""

from dataclasses import dataclass

from mnnstudy.store.records import HierarchyRecord


@dataclass(frozen=True)
class Superclass:
    name: str
    nearest: list[str]  # the classes that are nearer to it than to any other, as in Table 3
    others: list[str]  # its further members


def superclasses(hierarchy: HierarchyRecord) -> list[Superclass]:
    found = [Superclass(name, [], []) for name in hierarchy.superclasses]
    for label in class_order(hierarchy):
        for k, superclass in enumerate(found):
            if hierarchy.history[-1].nearest[label] == k:
                superclass.nearest.append(hierarchy.classes[label])
            elif hierarchy.affiliation[label][k]:
                superclass.others.append(hierarchy.classes[label])
    return found


def class_order(hierarchy: HierarchyRecord) -> list[int]:
    """The labels by nearest superclass, so that groups stand together."""
    return sorted(range(len(hierarchy.classes)), key=hierarchy.history[-1].nearest.__getitem__)


def moved_classes(hierarchy: HierarchyRecord) -> int:
    """How many classes ended the stage with another nearest superclass than they began it with."""
    first, last = hierarchy.history[0].nearest, hierarchy.history[-1].nearest
    return sum(before != after for before, after in zip(first, last, strict=True))
