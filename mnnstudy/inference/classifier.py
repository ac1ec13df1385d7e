"""A trained run that answers for new images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnnstudy.data.batches import Batches
from mnnstudy.data.cache import Prepared
from mnnstudy.data.dataset import Split
from mnnstudy.inference.inputs import Card, Pixels
from mnnstudy.runtime.loading import restore
from mnnstudy.spec.trial import parse_spec
from mnnstudy.training.engine import Engine
from mnnstudy.training.evaluation import Predictions, predict
from mnnstudy.training.task import Weights


class Classifier:
    def __init__(self, card: Card, weights: Weights, engine: Engine) -> None:
        self.card = card
        self.engine = engine
        self.network = engine.place(restore(parse_spec(card.stage, card.spec), card.data, weights))

    def batches(self, pixels: Pixels) -> Batches:
        card, split = self.card, Split(pixels, np.zeros(len(pixels), dtype=np.int64))
        data = Prepared(card.data.classes, {"new": split}, card.mean, card.std)
        return self.engine.batches(data, "new")

    def predict(self, pixels: Pixels) -> Predictions:
        return predict(self.engine, self.network, self.batches(pixels))

    def answers(self, pixels: Pixels) -> tuple[NDArray[Any], list[list[str]]]:
        """For each image: every class's probability, and the branches that answered."""
        found = self.predict(pixels)
        names = np.array(self.card.branches, dtype=object)
        branches = [names[row].tolist() for row in found.active_BK.cpu().numpy()]
        return found.logits_BN.double().softmax(dim=1).cpu().numpy(), branches
