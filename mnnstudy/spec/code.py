"""Versions of source code: of what a stage runs, and of whole packages.

A stage runs its task's module, its spec's, its backbone's, the shared loop, and whatever these
import of the training code or of their own plug-in.
"""

import ast
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

from mnnstudy.spec.digest import digest
from mnnstudy.spec.registry import BACKBONES, PACKAGE
from mnnstudy.spec.stages import NO_BACKBONE, StageSpec

_SHARED_LOOP = ("mnnstudy.runtime.execute", "mnnstudy.training.cuda")
_TRAINING_CODE = (
    *(f"mnnstudy.{package}." for package in ("methods", "backbones", "training", "models")),
    *("mnnstudy.data.batches", "mnnstudy.spec.stages", *_SHARED_LOOP),
)
# What these decide is in a stage's spec already, or is only an estimate.
_UNHASHED = {"METHOD", "complete", "check", "size", "tree_size", "probe", "expected_active"}

Modules = Mapping[str, str]  # each one's hash, by its name


def task_of(spec: StageSpec) -> tuple[str, str]:
    module, _, name = spec.task.partition(":")
    return resolve_name(module, sys.modules[type(spec).__module__].__package__), name


def stage_modules(spec: StageSpec) -> Modules:
    own = _closure(task_of(spec)[0], type(spec).__module__, *_SHARED_LOOP)
    return own if spec.backbone == NO_BACKBONE else {**own, **backbone_modules(spec.backbone)}


def backbone_modules(backbone: str) -> Modules:
    return _closure(BACKBONES.entry(backbone).module)


def code_version(modules: Modules) -> str:
    return digest(modules)[:12]


def changed_modules(modules: Modules) -> list[str]:
    """Those that no longer have these hashes."""
    return [name for name, version in modules.items() if _read(name)[0] != version]


def plugin_packages(specs: Iterable[StageSpec]) -> set[str]:
    names = {name.partition(".")[0] for spec in specs for name in stage_modules(spec)}
    return names - {PACKAGE.name}


@cache
def package_version(package: str = PACKAGE.name) -> str:
    """A hash of all its source, to the letter."""
    if not (root := package_path(package)):
        return "absent"
    paths = sorted(root.rglob("*.py")) if root.is_dir() else [root]
    return digest([path.read_text(encoding="utf-8") for path in paths])[:12]


@cache
def package_path(package: str) -> Path | None:
    """Its folder, or its one file. Nothing is imported."""
    if not (found := find_spec(package)):
        return None
    return Path(next(iter(found.submodule_search_locations or [found.origin or ""])))


@cache
def _closure(*roots: str) -> Modules:
    plugins = {root.partition(".")[0] for root in roots} - {PACKAGE.name}
    found, left = dict[str, str](), list(roots)
    while left:
        name = left.pop()
        if name not in found and (
            name.startswith(_TRAINING_CODE) or name.partition(".")[0] in plugins
        ):
            found[name], imported = _read(name)
            left += [*imported, name.rpartition(".")[0]]
    return {name: found[name] for name in sorted(found) if found[name]}


@cache
def _read(module: str) -> tuple[str, list[str]]:
    """Its hash, and the names that it imports. Nothing, if it is no module."""
    package, *parts = module.split(".")
    if not (root := package_path(package)):
        return "", []
    path = root.joinpath(*parts)
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    if not file.is_file():
        return "", []
    tree, imported = ast.parse(file.read_bytes()), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            here = module if path.is_dir() else module.rpartition(".")[0]
            source = resolve_name("." * node.level + (node.module or ""), here)
            imported += [source, *(f"{source}.{alias.name}" for alias in node.names)]
    declares = any(_name(node) == "METHOD" for node in tree.body) or module.endswith("spec.stages")
    return digest(list(_tokens(tree, _UNHASHED if declares else set())))[:8], imported


def _tokens(node: object, unhashed: set[str]) -> Iterator[str]:
    """Unlike `ast.dump`, the same in every version of Python, and without docstrings."""
    if isinstance(node, list):
        for each in node:
            is_text = isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)
            # What is imported from mnnstudy counts through that module, if it counts.
            is_ours = isinstance(each, ast.ImportFrom) and str(each.module).startswith("mnnstudy.")
            if not (is_text or is_ours or _name(each) in unhashed):
                yield from _tokens(each, unhashed)
    elif isinstance(node, ast.AST):
        yield type(node).__name__
        for field, value in ast.iter_fields(node):
            if value is not None and value != []:
                yield field
                yield from _tokens(value, unhashed)
        yield ")"
    else:
        yield repr(node)


def _name(node: object) -> str | None:
    if isinstance(node, ast.Assign):
        return "METHOD" * (getattr(node.targets[0], "id", None) == "METHOD")
    return node.name if isinstance(node, ast.FunctionDef) else None
