"""A flat network: the backbone alone. Other methods begin with its stage."""

from dataclasses import dataclass

from mnnstudy.spec.method import Method
from mnnstudy.spec.stages import Read, StageSpec, fit_of


@dataclass(frozen=True)
class RootSpec(StageSpec):
    kind, task = "root", ".training:RootTask"
    center_weight: float
    holds_out: bool = False  # a part of the training split, for a later stage to find confusions on


def root_stage(read: Read, holds_out: bool = False) -> RootSpec:
    center_weight = read("lambda") if read("center_loss") else 0.0
    return RootSpec(read("backbone"), fit_of(read, "root"), center_weight, holds_out)


METHOD = Method(lambda read: [root_stage(read)])
