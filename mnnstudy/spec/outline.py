"""A study file's sections with every key in its one spelling, so that overrides can merge in."""

from collections.abc import Sequence

from mnnstudy.errors import suggestion
from mnnstudy.spec.document import Key, Tree, as_mapping, insert, parse_override
from mnnstudy.spec.settings import SETTINGS, by_setting

Outline = dict[Key, Tree]

SECTIONS = (
    "name",
    "base",
    "seeds",
    "sensitivity",
    "grid",
    "arms",
    "search",
    "objective",
    "resources",
    "keep",
)
SEARCH_FIELDS = ("trials", "hours", "gpu_hours", "sampler", "pruner", "confirm", "space")


def fields(mapping: Outline, known: Sequence[str]) -> Outline:
    """The mapping with its keys in lower case. An unknown key is refused."""
    found: Outline = {}
    for key, value in mapping.items():
        if key.lower() not in known:
            raise key.error(f"no such key. {suggestion(key, known)}")
        insert(found, Key(key.lower(), key.origin), value)
    return found


def outline(document: Outline) -> Outline:
    for key in document:
        if key in SETTINGS:
            raise key.error(f"a setting belongs under base, as in base.{key}.")
    sections = fields(document, SECTIONS)
    for key, value in sections.items():
        if value is None:
            continue
        if key in ("base", "sensitivity", "grid"):
            sections[key] = _settings(key, value)
        elif key == "arms":
            sections[key] = {
                arm: _settings(arm, raw) for arm, raw in as_mapping(key, value).items()
            }
        elif key == "search":
            search = fields(as_mapping(key, value), SEARCH_FIELDS)
            sections[key] = {
                field: _settings(field, raw) if field == "space" else raw
                for field, raw in search.items()
            }
    return sections


def overridden(sections: Outline, overrides: Sequence[str]) -> Outline:
    """The sections with each `dotted.path=value` merged in, in order."""
    for argument in overrides:
        [(path, value)] = parse_override(argument).items()
        first, *rest = (Key(part, path.origin) for part in path.split("."))
        for key in reversed(rest):
            value = {key: value}
        sections = _merged(sections, outline({path if path in SETTINGS else first: value}))
    return sections


def _settings(key: Key, tree: Tree) -> Outline:
    return by_setting(as_mapping(key, tree))


def _merged(old: Outline, new: Outline) -> Outline:
    # Assigning to a key keeps the old key object, and a value's origin is on its key.
    keys = {key: key for key in old} | {key: key for key in new}
    merged: Outline = {}
    for key in keys.values():
        before, after = old.get(key), new.get(key, old.get(key))
        both = key in new and isinstance(before, dict) and isinstance(after, dict)
        merged[key] = _merged(as_mapping(key, before), as_mapping(key, after)) if both else after
    return merged
