"""AdamW and SOAP, in a form that can be recorded. Both take all the parameters' gradients as one vector."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

MAX_SIDE = 256  # a longer side of a matrix is left unrotated
REFRESH = 20  # updates between refreshes of the bases


class Optimiser(ABC):
    def __init__(
        self, parameters: Iterable[Tensor], betas: tuple[float, float], epsilon: float, weight_decay: float
    ) -> None:
        self.parameters = list(parameters)
        self.betas, self.epsilon, self.weight_decay = betas, epsilon, weight_decay
        self.sizes = [parameter.numel() for parameter in self.parameters]
        self.states: list[dict[str, Any]] = []  # of tensors, for each parameter
        self.steps = 0

    def extended(self, module: nn.Module, untrained: list[Tensor]) -> Self:
        """Before any step: one for the module's parameters that this one holds, and its `untrained` ones."""
        wanted = {*map(id, self.parameters), *map(id, untrained)}
        parameters = [each for each in module.parameters() if id(each) in wanted and each.requires_grad]
        if [*map(id, parameters)] == [*map(id, self.parameters)]:
            return self
        module.to(self.parameters[0].device)
        return type(self)(parameters, self.betas, self.epsilon, self.weight_decay)

    def gradient(self, loss: Tensor) -> Tensor:
        return _joined(
            map(
                self._ordered,
                self.parameters,
                torch.autograd.grad(loss, self.parameters, materialize_grads=True),
            )
        )

    def _ordered(self, parameter: Tensor, gradient: Tensor) -> Tensor:
        return gradient

    @abstractmethod
    def prepare(self, rate: float) -> None:
        """Before each step, and outside any recording."""

    @abstractmethod
    def step(self, gradient: Tensor) -> None: ...

    def state_dict(self) -> dict[str, Any]:
        return {"state": dict(enumerate(self.states)), "param_groups": [{"step": self.steps}]}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.steps = saved["param_groups"][0].get("step", 0)
        for number, stored in saved["state"].items():
            tree_map(Tensor.copy_, self.states[number], {name: stored[name] for name in self.states[number]})


class Adam(Optimiser):
    """torch's fused step. Its own class for that takes over a second to import what it needs."""

    def __init__(
        self, parameters: Iterable[Tensor], betas: tuple[float, float], epsilon: float, weight_decay: float
    ) -> None:
        super().__init__(parameters, betas, epsilon, weight_decay)
        self.rate = self.parameters[0].new_zeros(())
        self.states = [
            {
                "exp_avg": torch.zeros_like(each),
                "exp_avg_sq": torch.zeros_like(each),
                "step": self.rate.clone(),
            }
            for each in self.parameters
        ]

    def _ordered(self, parameter: Tensor, gradient: Tensor) -> Tensor:
        """As the parameter lies in memory, which is how the fused step pairs them."""
        return gradient.permute(sorted(range(parameter.ndim), key=parameter.stride, reverse=True))

    def prepare(self, rate: float) -> None:
        self.rate.fill_(rate)

    @torch.no_grad()
    def step(self, gradient: Tensor) -> None:
        parts = zip(gradient.split(self.sizes), self.parameters, strict=True)
        gradients = [part.as_strided(parameter.shape, parameter.stride()) for part, parameter in parts]
        means, squares, steps = ([state[name] for state in self.states] for name in self.states[0])
        torch._foreach_add_(steps, 1)
        options: dict[str, Any] = {"lr": self.rate, "eps": self.epsilon, "weight_decay": self.weight_decay}
        options |= {"beta1": self.betas[0], "beta2": self.betas[1], "amsgrad": False, "maximize": False}
        torch._fused_adamw_(self.parameters, gradients, means, squares, [], steps, **options)


class Soap(Optimiser):
    """Adam, run in the eigenbasis of Shampoo's preconditioner (Vyas et al. 2024).

    Every parameter is taken as a matrix, [outputs, everything else]. For a vector this is AdamW.
    """

    def __init__(
        self, parameters: Iterable[Tensor], betas: tuple[float, float], epsilon: float, weight_decay: float
    ) -> None:
        super().__init__(parameters, betas, epsilon, weight_decay)
        self.factors = self.parameters[0].new_zeros(3)
        self.mean, self.square = (self.factors.new_zeros(sum(self.sizes)) for _ in range(2))
        self.states = list(map(_initial_state, self._matrices(self.mean), self._matrices(self.square)))

    def prepare(self, rate: float) -> None:
        if self.steps % REFRESH == 1:
            for state in self.states:
                for side in state["bases"]:
                    _refresh(state, side)
        self.steps += 1
        first, second = (1 - beta**self.steps for beta in self.betas)
        factors = self.epsilon * second**0.5, -rate * second**0.5 / first, 1 - rate * self.weight_decay
        for factor, value in zip(self.factors, factors, strict=True):
            factor.fill_(value)

    @torch.no_grad()
    def step(self, gradient: Tensor) -> None:
        (first, second), (floor, stride, kept) = self.betas, self.factors
        self.mean.lerp_(gradient, 1 - first)
        self.square.lerp_(self._rotated(gradient).square_(), 1 - second)
        direction = self._rotated(self.mean).div_(self.square.sqrt().add_(floor))
        changes = self._rotated(direction, back=True).mul_(stride).split(self.sizes)
        torch._foreach_mul_(self.parameters, kept)
        torch._foreach_add_(self.parameters, list(map(Tensor.view_as, changes, self.parameters)))
        for state, matrix in zip(self.states, self._matrices(gradient), strict=True):
            for side, covariance in state["covariances"].items():
                rows = matrix.T if side else matrix
                covariance.addmm_(rows, rows.T, beta=second, alpha=1 - second)

    def _matrices(self, vector: Tensor) -> list[Tensor]:
        parts = zip(vector.split(self.sizes), self.parameters, strict=True)
        return [part.view(len(parameter), -1) if parameter.ndim > 1 else part for part, parameter in parts]

    def _rotated(self, vector: Tensor, *, back: bool = False) -> Tensor:
        parts = zip(self._matrices(vector), self.states, strict=True)
        return _joined(_rotate(matrix, state["bases"], back=back) for matrix, state in parts)


OPTIMISERS: dict[str, type[Adam | Soap]] = {"adam": Adam, "soap": Soap}


def _joined(parts: Iterable[Tensor]) -> Tensor:
    return torch.cat([part.flatten() for part in parts])


def _initial_state(mean: Tensor, square: Tensor) -> dict[str, Any]:
    is_matrix = mean.ndim == 2 and min(mean.shape) > 1
    sizes = {side: size for side, size in enumerate(mean.shape) if is_matrix and size <= MAX_SIDE}
    return {
        "mean": mean,
        "square": square,
        "covariances": {side: mean.new_zeros(size, size) for side, size in sizes.items()},
        "bases": {side: torch.eye(size, device=mean.device) for side, size in sizes.items()},
    }


def _rotate(matrix: Tensor, bases: dict[int, Tensor], *, back: bool = False) -> Tensor:
    for side, basis in bases.items():
        turn = basis.T if back else basis
        matrix = matrix.mm(turn) if side else turn.T.mm(matrix)
    return matrix


def _refresh(state: dict[str, Any], side: int) -> None:
    """One step of orthogonal iteration. The second moments follow the axes, by their squared overlap."""
    old = state["bases"][side]
    stretched = state["covariances"][side] @ old
    order = (old * stretched).sum(0).argsort(descending=True, stable=True)
    new = torch.linalg.qr(stretched[:, order]).Q
    state["square"].copy_(_rotate(state["square"], {side: (old.T @ new).square()}))
    old.copy_(new)
