"""Which stages each method has.

A run's effective settings are whichever ones the functions here read while they build its specs.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mnnstudy.spec import stages
from mnnstudy.spec.stages import NO_FIT, Fit, HierarchySpec, StageSpec

Read = Callable[[str], Any]
# Each is the parent of the next. A tuple's stages train side by side, and are all its parents.
Steps = list[StageSpec | tuple[StageSpec, ...]]


def _flat(read: Read) -> Steps:
    return [_root(read)]


def _mnn_ch(read: Read) -> Steps:
    backbone = read("backbone")
    steps: Steps = [stages.RootSpec(backbone, _fit(read, "root"), read("lambda"))]
    # With both later stages skipped, a branch stage of no epochs still builds the hierarchy.
    if read("branches.epochs") or not read("joint.epochs"):
        steps.append(stages.BranchesSpec(backbone, _fit(read, "branches"), _hierarchy(read)))
    if read("joint.epochs"):
        steps.append(_joint(read))
    return steps


def _ensemble(read: Read) -> Steps:
    backbone, fit, bootstrap = read("backbone"), _fit(read, "root"), read("sampling") == "bootstrap"
    members: list[StageSpec] = [
        stages.MemberSpec(backbone, fit, number + 1, bootstrap) for number in range(read("members"))
    ]
    if not bootstrap:  # the flat network is one such member
        members[0] = stages.RootSpec(backbone, fit, 0.0)
    return [tuple(members), stages.EnsembleSpec(backbone, NO_FIT, len(members))]


def _hd_cnn(read: Read) -> Steps:
    backbone, shape = read("backbone"), (read("K"), read("gamma"))
    if not read("joint.epochs"):
        return [
            _root(read, holds_out=True),
            stages.FineSpec(backbone, _fit(read, "branches"), *shape, read("beta")),
        ]
    return [
        _root(read, holds_out=True),
        stages.FineSpec(backbone, _fit(read, "branches"), *shape, beta=None),
        stages.FinetuneSpec(
            backbone, _fit(read, "joint"), *shape, read("beta"), read("consistency")
        ),
    ]


def _error_driven(read: Read) -> Steps:
    return _growth(read, stages.SplitSpec, read("retrain_routers"))


def _tree_cnn(read: Read) -> Steps:
    return _growth(read, stages.AttachSpec, read("join_threshold"))


def _growth(read: Read, kind: Callable[..., StageSpec], rule: Any) -> Steps:
    backbone, fit, count = read("backbone"), _fit(read, "grow"), read("increments")
    return [kind(backbone, fit, number + 1, count, rule) for number in range(count)]


def _sef(read: Read) -> Steps:
    weights = map(read, ("group_weight", "entropy_weight", "mimic_weight"))
    return [stages.SefSpec(read("backbone"), _fit(read, "root"), read("parts"), *weights)]


def _hcvi(read: Read) -> Steps:
    fit = _fit(read, "branches")
    return [_root(read), stages.ClustersSpec(read("backbone"), fit, read("max_groups"))]


def _vt_cnn(read: Read) -> Steps:
    own = (read("top_classes"), read("coarse_weight"))
    return [
        _root(read, holds_out=True),
        stages.LevelsSpec(read("backbone"), _fit(read, "root"), *own),
    ]


def _smnn(read: Read) -> Steps:
    fit = _fit(read, "branches")
    trained = stages.ExpertsSpec(read("backbone"), fit, read("expert_classes"), read("own_share"))
    voting = replace(trained, top_n=read("top_n"), correction=read("correction"))
    if voting == trained or not fit.epochs:
        return [_root(read), voting]
    return [_root(read), trained, replace(voting, fit=NO_FIT)]  # so that any rules share experts


def _distilled(read: Read) -> Steps:
    teacher, fit = read("teacher"), _fit(read, "root")
    own = (teacher, read("distill_temperature"), read("distill_weight"))
    return [stages.RootSpec(teacher, fit, 0.0), stages.StudentSpec(read("backbone"), fit, *own)]


def _random_forest(read: Read) -> Steps:
    return [stages.ForestSpec("none", NO_FIT, read("trees"))]


METHODS = {
    "mnn-ch": _mnn_ch,
    "flat": _flat,
    "ensemble": _ensemble,
    "hd-cnn": _hd_cnn,
    "error-driven": _error_driven,
    "tree-cnn": _tree_cnn,
    "sef": _sef,
    "hcvi": _hcvi,
    "vt-cnn": _vt_cnn,
    "smnn": _smnn,
    "distilled": _distilled,
    "random-forest": _random_forest,
}


def _root(read: Read, holds_out: bool = False) -> stages.RootSpec:
    center_weight = read("lambda") if read("center_loss") else 0.0
    return stages.RootSpec(read("backbone"), _fit(read, "root"), center_weight, holds_out)


def _joint(read: Read) -> stages.JointSpec:
    learned = read("hierarchy") == "kmeans" and read("finetune_hierarchy")
    return stages.JointSpec(
        backbone=read("backbone"),
        fit=_fit(read, "joint"),
        hierarchy=_hierarchy(read),
        center_weight=read("lambda") if read("lambda") and read("center_loss") else 0.0,
        finetuning=stages.Finetuning(read("hierarchy_lr"), read("anchor")) if learned else None,
        branch_loss=read("branch_loss"),
        full_gradient=read("branch_loss") == "own" and read("branch_gradient") == "full",
        dense=read("dispatch") == "dense",
    )


def _fit(read: Read, stage: str) -> Fit:
    return Fit(
        epochs=read(f"{stage}.epochs"),
        lr=read(f"{stage}.lr"),
        schedule=read(f"{stage}.schedule"),
        label_smoothing=read(f"{stage}.label_smoothing"),
        cutout=read(f"{stage}.cutout"),
        augment=read("augment"),
        batch_size=read("batch_size"),
        momentum=read("momentum"),
        weight_decay=read("weight_decay"),
    )


def _hierarchy(read: Read) -> HierarchySpec:
    source = read("hierarchy")
    if isinstance(source, tuple):
        return HierarchySpec(read("K"), read("gamma"), groups=source)
    overlap = read("overlap")
    temperature = 1.0 if overlap else read("temperature")
    return HierarchySpec(read("K"), read("gamma"), temperature, overlap, source == "random")
