"""Numbers in [0, 1] as distributions over evenly spaced atoms."""

import torch
from torch import Tensor


def support(like: Tensor, count: int) -> Tensor:
    return torch.linspace(0, 1, count, device=like.device)


def mean(logits: Tensor) -> Tensor:
    return logits.softmax(-1) @ support(logits, logits.shape[-1])


def mode(logits: Tensor) -> Tensor:
    return logits.argmax(-1) / (logits.shape[-1] - 1)


def split(values: Tensor, count: int) -> Tensor:
    """Each value shared between its two nearest atoms: [..., count]. A value on an atom is all there."""
    distances = (values.clamp(0, 1)[..., None] - support(values, count)).abs()
    return (1 - distances * (count - 1)).clamp(min=0)


def divergence(logits: Tensor, values: Tensor) -> Tensor:
    """KL(split values ‖ predicted), for each value."""
    target = split(values, logits.shape[-1])
    return (target.xlogy(target) - target * logits.log_softmax(-1)).sum(-1)
