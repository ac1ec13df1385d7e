"""A first study file to edit: a bundled one, or one that is fitted to the user's data."""

import json
import os
import re
from pathlib import Path

from mnnstudy.errors import UserError
from mnnstudy.planning.locate import require_own
from mnnstudy.planning.sources import Sources
from mnnstudy.spec.datasets import NAMED_DATASETS, DataInfo
from mnnstudy.spec.document import Key, Origin
from mnnstudy.spec.kinds import Choice
from mnnstudy.spec.registry import SCHEMA, STUDIES
from mnnstudy.spec.schema import as_json, study_schema
from mnnstudy.spec.study import is_safe_name
from mnnstudy.spec.trial import resolve
from mnnstudy.store.store import Store

_STARTER = """\
# {classes:,} classes, with {images:,} training images of {height}x{width}.
base:
  dataset: {dataset}
  backbone: small               # quick on a CPU; the paper's is vgg16
  recipe: fast
  root.epochs: 10               # a short first look; without these two, the recipe's
  joint.epochs: 20
  overlap: unset                # so that gamma decides how far superclasses overlap
  K: {K}
  batch_size: {batch_size}
seeds: 2

sensitivity:                    # one setting at a time, the others at base
  K: {Ks}
  gamma: [1, 4]

arms:                           # each is compared with base
  no-finetuning: {{finetune_hierarchy: false}}
  vanilla: {{method: flat, root.epochs: 30}}
"""
_MIN_STEPS = 8  # in an epoch, if a smaller batch can give so many


def init(
    source: str | Path | None = None,
    output: str | Path | None = None,
    store: str | Path | None = None,
) -> Path:
    """Write a study file, with the schema for editors beside it, and return its path.

    `source` is a bundled study (by default the quickstart), or data to fit a small study to.
    """
    sources = Choice((*STUDIES, *NAMED_DATASETS), or_path=True)
    key = Key("init", Origin("mnnstudy", Path.cwd()))
    if str(source).lower().endswith((".yaml", ".yml")):
        raise key.error(f"name a bundled study or some data. To write {source}, use -o {source}.")
    found = sources.parse(key, str(source or "quickstart"))
    stem = Path(found).stem if source and is_safe_name(Path(found).stem) else "study"
    file = Path(output or f"{stem}.yaml").expanduser()
    if os.path.lexists(file):
        raise UserError(f"{file} exists. Remove it, or name another file with -o.")
    require_own(file.with_name(SCHEMA.name), b'"An mnnstudy study"')
    if found in STUDIES:
        text = STUDIES[found].read_text(encoding="utf-8")
    else:
        text = _starter(found, Sources(Store.open(store)).describe(found), file.resolve().parent)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.with_name(SCHEMA.name).write_text(as_json(study_schema()), encoding="utf-8")
    file.write_text(f"# yaml-language-server: $schema={SCHEMA.name}\n{text}", encoding="utf-8")
    return file


def _starter(dataset: str, data: DataInfo, folder: Path) -> str:
    usual = resolve({"dataset": dataset}, lambda _: data).settings
    K, batch_size = max(2, int(str(usual["K"]))), int(str(usual["batch_size"]))
    while batch_size > 16 and data.train_size < _MIN_STEPS * batch_size:
        batch_size //= 2
    if dataset not in NAMED_DATASETS:  # with a dot, so that it is never taken for a name
        dataset = os.path.relpath(dataset, folder)
        dataset = dataset if dataset.startswith("..") else f"./{dataset}"
    return _STARTER.format(
        classes=len(data.classes),
        images=data.train_size,
        height=data.shape[0],
        width=data.shape[1],
        dataset=dataset if re.fullmatch(r"[\w./-]+", dataset) else _quoted(dataset),
        K=K,
        batch_size=batch_size,
        Ks=sorted({K // 2, K, min(2 * K, len(data.classes))}),
    )


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
