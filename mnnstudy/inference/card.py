"""All that is needed, beside its weights, to use a trained network."""

from typing import Any

from pydantic import BaseModel

from mnnstudy.spec.datasets import DataInfo


class Card(BaseModel):
    name: str  # of the run
    stage: str
    spec: dict[str, Any]  # as the stage's record holds it
    data: DataInfo
    mean: list[float]  # of each channel, over the training split
    std: list[float]
    # What black and white are in the training data. None if its values are not brightnesses.
    levels: tuple[float, float] | None
    branches: list[str]  # their names
    threshold: float | None  # above which a branch answers, if routing goes by one
