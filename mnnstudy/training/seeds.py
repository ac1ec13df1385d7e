"""Random streams that depend on the run's seed and on their purpose, never on what ran before."""

import torch

from mnnstudy.spec.digest import digest


def derive_seed(seed: int, *purpose: str | int) -> int:
    return int(digest(seed, purpose)[:8], 16)


def generator(seed: int, *purpose: str | int) -> torch.Generator:
    """A generator on the CPU, so that every device sees the same batches."""
    return torch.Generator().manual_seed(derive_seed(seed, *purpose))
