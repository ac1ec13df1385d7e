"""A study file's sections with every key in its one spelling, so that overrides can merge in."""

from collections.abc import Sequence

from mnnstudy.errors import suggestion
from mnnstudy.spec.document import Key, Tree, as_mapping, parse_override
from mnnstudy.spec.settings import STAGE_NAMES, by_setting, setting_name
from mnnstudy.spec.space import SEARCH_OPTIONS
from mnnstudy.spec.spelling import fields, spelt

Sections = dict[Key, Tree]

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


def parse_sections(document: Sections) -> Sections:
    document = {key: value for key, value in document.items() if not _is_for_anchors(key)}
    for key in document:
        _refuse_misplaced(key)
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
            search = fields(as_mapping(key, value), (*SEARCH_OPTIONS, "space"))
            sections[key] = {
                field: _settings(field, raw) if field == "space" else raw
                for field, raw in search.items()
            }
    return sections


def overridden(sections: Sections, overrides: Sequence[str]) -> Sections:
    """The sections with each `dotted.path=value` merged in, in order."""
    for argument in overrides:
        [(path, value)] = parse_override(argument).items()
        first, *rest = (Key(part, path.origin) for part in path.split("."))
        for key in reversed(rest):
            value = {key: value}
        sections = _merged(sections, parse_sections({path if setting_name(path) else first: value}))
    return sections


def _is_for_anchors(key: Key) -> bool:
    return key.startswith("x-") and key.origin.written.startswith("&")


def _refuse_misplaced(key: Key) -> None:
    if spelt(key, SECTIONS):
        return
    if name := setting_name(key) or spelt(key, STAGE_NAMES):
        raise key.error(f"a setting belongs under base, as in base.{name}.")
    section, _, rest = key.partition(".")
    if spelt(section, SECTIONS):
        raise key.error(
            f"in a file, write '{rest}' on a line of its own, indented under {section}."
        )
    if key.origin.written.startswith("&"):
        raise key.error(
            f"no such key. If it only holds an anchor, call it x-{key}."
            f" Otherwise: {suggestion(key, SECTIONS)}"
        )


def _settings(key: Key, tree: Tree) -> Sections:
    for inner in (mapping := as_mapping(key, tree)):
        if section := spelt(inner, SECTIONS):
            raise inner.error(f"'{section}' is a section of its own, and not part of {key}.")
    return by_setting(mapping)


def _merged(old: Sections, new: Sections) -> Sections:
    # Assigning to a key keeps the old key object, and a value's origin is on its key.
    keys = {key: key for key in old} | {key: key for key in new}
    merged: Sections = {}
    for key in keys.values():
        before, after = old.get(key), new.get(key, old.get(key))
        both = key in new and isinstance(before, dict) and isinstance(after, dict)
        merged[key] = _merged(as_mapping(key, before), as_mapping(key, after)) if both else after
    return merged
