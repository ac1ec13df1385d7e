"""The class prototypes C and the centre loss, from section 3.3.

Axes: B sample, N class, D feature.
"""

import torch
from torch import Tensor

CENTER_STEP = 0.5


def center_loss(features_BD: Tensor, labels_B: Tensor, centers_ND: Tensor) -> Tensor:
    """Eq. 10, as a mean over the batch and not a sum."""
    return 0.5 * (features_BD - centers_ND[labels_B]).square().sum(dim=1).mean()


@torch.no_grad()
def move_centers(features_BD: Tensor, labels_B: Tensor, centers_ND: Tensor) -> None:
    """One step of Eq. 13, in place."""
    classes_N = torch.arange(len(centers_ND), device=labels_B.device)
    member_NB = (classes_N[:, None] == labels_B).float()
    pull_ND = member_NB @ (centers_ND[labels_B] - features_BD)
    centers_ND -= CENTER_STEP * pull_ND / (1 + member_NB.sum(dim=1, keepdim=True))
