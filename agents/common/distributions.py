"""Distributions, and the transforms that put rewards and values on a scale that a network can learn."""

from typing import NamedTuple

import torch
from torch import Tensor


def symlog(values: Tensor) -> Tensor:
    """Compresses large values, so that small ones are predicted more exactly (Hafner et al. 2023)."""
    return values.sign() * values.abs().log1p()


def symexp(values: Tensor) -> Tensor:
    return values.sign() * values.abs().expm1()


def value_rescale(values: Tensor) -> Tensor:
    """About the signed square root (Pohlen et al. 2018)."""
    return values.sign() * ((values.abs() + 1).sqrt() - 1)


def inverse_value_rescale(values: Tensor) -> Tensor:
    return values.sign() * ((values.abs() + 1).square() - 1)


class Gaussian(NamedTuple):
    mean: Tensor
    std: Tensor

    def sample(self, noise: Tensor) -> Tensor:
        """Reparameterised by standard normal `noise`."""
        return torch.addcmul(self.mean, self.std, noise.to(self.mean.dtype))

    def kl(self, other: "Gaussian") -> Tensor:
        """KL(self ‖ other), summed over the last axis."""
        ratio = (self.std / other.std).square()
        return 0.5 * (ratio + ((self.mean - other.mean) / other.std).square() - 1 - ratio.log()).sum(-1)


def balanced_kl(posterior: Gaussian, prior: Gaussian, posterior_share: float | Tensor) -> Tensor:
    """KL(posterior ‖ prior). The prior gets the whole gradient, and the posterior only its share."""
    return Gaussian(*(part.detach().lerp(part, posterior_share) for part in posterior)).kl(prior)


def two_hot(values: Tensor, atoms: int) -> Tensor:
    """Each value in [0, 1], shared between the two nearest of evenly spaced atoms: [..., atoms]."""
    distances = (values.clamp(0, 1)[..., None] - torch.linspace(0, 1, atoms, device=values.device)).abs()
    return (1 - distances * (atoms - 1)).clamp(min=0)


class TwoHot(NamedTuple):
    """A categorical distribution over evenly spaced atoms in [0, 1]."""

    logits: Tensor  # [..., atoms]

    def mean(self) -> Tensor:
        return self.logits.softmax(-1) @ torch.linspace(
            0, 1, self.logits.shape[-1], device=self.logits.device
        )

    def mode(self) -> Tensor:
        return self.logits.argmax(-1) / (self.logits.shape[-1] - 1)

    def loss(self, values: Tensor) -> Tensor:
        """KL(two_hot(values) ‖ self), for each value."""
        target = two_hot(values, self.logits.shape[-1])
        return (target.xlogy(target) - target * self.logits.log_softmax(-1)).sum(-1)


class SymlogTwoHot(NamedTuple):
    """Its atoms are evenly spaced in symlog, from −`bound` to `bound`. Its mean is taken there too."""

    logits: Tensor
    bound: float

    def mean(self) -> Tensor:
        return symexp((2 * TwoHot(self.logits).mean() - 1) * self.bound)

    def loss(self, values: Tensor) -> Tensor:
        return TwoHot(self.logits).loss((symlog(values) / self.bound + 1) / 2)
