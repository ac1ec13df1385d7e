"""Which branches answer for a sample, and their joint answer: section 3.1.

Axes: B sample, N class, K superclass.
"""

from dataclasses import dataclass

import torch
from torch import Tensor


def gate(scores: Tensor, threshold: float) -> Tensor:
    """1 where a score is above the threshold and else 0, with the gradient of Eq. 5's sigmoid.

    Unlike in the paper, the best along the last axis always passes, so that no class is left
    without a superclass and no sample without a branch when gamma is 1 or less.
    """
    positions = torch.arange(scores.shape[-1], device=scores.device)
    passed = (scores > threshold) | (positions == scores.argmax(dim=-1, keepdim=True))
    smooth = torch.sigmoid(scores - threshold)
    return passed + (smooth - smooth.detach()).nan_to_num()  # 0 or 1 even once training diverges


@dataclass(frozen=True)
class Routing:
    probability_KB: Tensor
    active_KB: Tensor  # a gate


def route(root_logits_BN: Tensor, affiliation_NK: Tensor, threshold: float) -> Routing:
    """Eq. 1, L1-normalised and thresholded."""
    mass_BK = root_logits_BN.softmax(dim=1) @ affiliation_NK
    probability_BK = mass_BK / mass_BK.sum(dim=1, keepdim=True)
    return Routing(probability_BK.T, gate(probability_BK, threshold).T)


def combine(logits_KBN: Tensor, active_KB: Tensor, constant_count: bool = False) -> Tensor:
    """Eq. 2: the mean of the active branches' logits.

    Eq. 8 treats the number of active branches as a constant, which makes one more branch look good
    whenever it sharpens the logits. By default the count is differentiated too.
    """
    count_B = (active_KB.detach() if constant_count else active_KB).sum(dim=0)
    # A sample has no branch only if capacity dispatch dropped it from all of them. Not `clamp_min`:
    # some versions of torch give that no gradient at a count of exactly 1.
    return (logits_KBN * active_KB[..., None]).sum(dim=0) / (count_B + (count_B == 0))[:, None]


def only(logits: Tensor, allowed: Tensor) -> Tensor:
    """The logits, with those of the other classes too low to count."""
    return logits.masked_fill(allowed == 0, -1e4)


def mixture(logits_KBN: Tensor, weights_KB: Tensor, affiliation_NK: Tensor) -> Tensor:
    """The logits of the branches' weighted mean probability, each among its own classes."""
    probabilities_KBN = only(logits_KBN, affiliation_NK.T[:, None]).softmax(dim=2)
    total_BN = (weights_KB[..., None] * probabilities_KBN).sum(dim=0)
    return as_logits(total_BN / weights_KB.sum(dim=0)[:, None])


def as_logits(probabilities: Tensor) -> Tensor:
    """A class that was ruled out keeps a trace, so that a loss stays finite."""
    return (probabilities + 1e-8).log()
