"""Gradient descent with a schedule and clipping, and target networks."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from worldsweep.agents.common.adam import Adam, Soap

ALGORITHMS = {"adam": Adam, "soap": Soap}

Outputs = dict[str, Tensor]
"""What a loss function gives. Each is either a mean over the batch, or has a value for each of its rows."""

Schedule = Callable[[float], float]
"""From the share of the updates that have been made to a factor of the learning rate."""


def constant(progress: float) -> float:
    return 1.0


def cosine(progress: float, warm_up: float = 0.03) -> float:
    return min(progress / warm_up, 1) * (1 + math.cos(math.pi * progress)) / 2


def trapezoid(progress: float, decay: float, warm_up: float = 0.02) -> float:
    return min(0.05 + progress / warm_up, 1, (1 - progress) / decay)


class Optimiser:
    """Each update calls `prepare` and then `minimise`."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        kind: str,
        learning_rate: float,
        schedule: Schedule = constant,
        *,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        rates: Mapping[Any, float] | None = None,
    ) -> None:
        """`rates` has factors of the learning rate for some of the parameters."""
        trained = [each for each in parameters if each.requires_grad]
        self.algorithm = ALGORITHMS[kind](trained, (0.9, beta2), epsilon, weight_decay)
        self.learning_rate, self.schedule = learning_rate, schedule
        self.clip_norm, self.clip_value, self.rates = clip_norm, clip_value, rates or {}
        self._set_rates()

    def prepare(self, progress: float) -> None:
        self.algorithm.prepare(self.learning_rate * self.schedule(progress))

    def minimise(self, loss_function: Callable[..., Outputs], *batch: Any) -> Outputs:
        """Takes one step down the sum of the output called "loss", and gives all the outputs."""
        gradient, outputs = self.gradient(loss_function, *batch)
        if self.clip_norm is not None:
            outputs["gradient_norm"] = norm = gradient.norm()
            gradient.mul_((self.clip_norm / (norm + 1e-6)).clamp(max=1))
        if self.clip_value is not None:
            gradient.clamp_(-self.clip_value, self.clip_value)
        self.algorithm.step(gradient)
        return outputs

    def gradient(self, loss_function: Callable[..., Outputs], *batch: Any) -> tuple[Tensor, Outputs]:
        outputs = loss_function(*batch)
        parts = torch.autograd.grad(outputs["loss"].sum(), self.algorithm.parameters, materialize_grads=True)
        detached = {name: value.detach() for name, value in outputs.items()}
        return torch.cat([part.flatten() for part in parts]), detached

    def adopt(self, module: nn.Module, untrained: list[Tensor]) -> None:
        """Before the first step, takes on those of `module`'s parameters that are among the `untrained`."""
        old = self.algorithm
        wanted = {*map(id, old.parameters), *map(id, untrained)}
        parameters = [each for each in module.parameters() if id(each) in wanted and each.requires_grad]
        if [*map(id, parameters)] != [*map(id, old.parameters)]:
            module.to(old.mean.device)
            self.algorithm = type(old)(parameters, old.betas, old.epsilon, old.weight_decay)
            self._set_rates()

    def _set_rates(self) -> None:
        if any(rate != 1 for rate in self.rates.values()):
            parts = [
                each.new_full((each.numel(),), self.rates.get(each, 1)) for each in self.algorithm.parameters
            ]
            self.algorithm.rates = torch.cat(parts)

    def state_dict(self) -> dict[str, Any]:
        return self.algorithm.state_dict()

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.algorithm.load_state_dict(saved)


@torch.no_grad()
def update_target(target: nn.Module, online: nn.Module, rate: float) -> None:
    """Polyak averaging, with τ = `rate`."""
    torch._foreach_lerp_([*target.parameters()], [*online.parameters()], rate)
