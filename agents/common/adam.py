"""AdamW and SOAP. Both take the gradients of all their parameters as one vector."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MAX_SIDE = 256  # a longer side of a matrix is left unrotated
REFRESH = 20  # updates between refreshes of the bases


class Adam:
    """AdamW (Loshchilov and Hutter 2019). Each parameter is taken as a matrix, [outputs, everything else]."""

    def __init__(
        self, parameters: Iterable[Tensor], betas: tuple[float, float], epsilon: float, weight_decay: float
    ) -> None:
        self.parameters = list(parameters)
        self.betas, self.epsilon, self.weight_decay = betas, epsilon, weight_decay
        self.sizes = [parameter.numel() for parameter in self.parameters]
        self.rates: Tensor | None = None  # a factor of the learning rate for each number
        self.steps, self.factors = 0, self.parameters[0].new_zeros(3)
        self.mean, self.square = (self.factors.new_zeros(sum(self.sizes)) for _ in range(2))
        moments = zip(self._matrices(self.mean), self._matrices(self.square), strict=True)
        self.states: list[dict[str, Any]] = [{"mean": mean, "square": square} for mean, square in moments]

    def prepare(self, learning_rate: float) -> None:
        """Comes before each step, and folds the bias corrections into the step's factors."""
        self.steps += 1
        first, second = (1 - beta**self.steps for beta in self.betas)
        root = second**0.5
        values = self.epsilon * root, -learning_rate * root / first, 1 - learning_rate * self.weight_decay
        for factor, value in zip(self.factors, values, strict=True):
            factor.fill_(value)

    @torch.no_grad()
    def step(self, gradient: Tensor) -> None:
        (first, second), (epsilon, step_size, decay) = self.betas, self.factors
        self.mean.lerp_(gradient, 1 - first)
        self.square.lerp_(self._rotated(gradient).square(), 1 - second)
        direction = self._rotated(self.mean) / self.square.sqrt().add_(epsilon)
        step_size = step_size if self.rates is None else step_size * self.rates
        changes = self._rotated(direction, back=True).mul_(step_size).split(self.sizes)
        if self.weight_decay:
            torch._foreach_mul_(self.parameters, decay)
        torch._foreach_add_(self.parameters, list(map(Tensor.view_as, changes, self.parameters)))

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "states": dict(enumerate(self.states))}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.steps = saved["steps"]
        for number, stored in saved["states"].items():
            _copy(self.states[number], stored)

    def _rotated(self, vector: Tensor, *, back: bool = False) -> Tensor:
        """Into the basis in which the second moments are kept, which for Adam is the parameters' own."""
        return vector

    def _matrices(self, vector: Tensor) -> list[Tensor]:
        parts = zip(vector.split(self.sizes), self.parameters, strict=True)
        return [part.view(len(parameter), -1) if parameter.ndim > 1 else part for part, parameter in parts]


class Soap(Adam):
    """AdamW in the eigenbasis of Shampoo's preconditioner (Vyas et al. 2024)."""

    def __init__(
        self, parameters: Iterable[Tensor], betas: tuple[float, float], epsilon: float, weight_decay: float
    ) -> None:
        super().__init__(parameters, betas, epsilon, weight_decay)
        for state in self.states:
            mean = state["mean"]
            is_matrix = mean.ndim == 2 and min(mean.shape) > 1
            sizes = {side: size for side, size in enumerate(mean.shape) if is_matrix and size <= MAX_SIDE}
            state["covariances"] = {side: mean.new_zeros(size, size) for side, size in sizes.items()}
            state["bases"] = {side: torch.eye(size, device=mean.device) for side, size in sizes.items()}

    def prepare(self, learning_rate: float) -> None:
        if self.steps % REFRESH == 1:
            for state in self.states:
                for side in state["bases"]:
                    _refresh(state, side)
        super().prepare(learning_rate)

    @torch.no_grad()
    def step(self, gradient: Tensor) -> None:
        super().step(gradient)
        for state, matrix in zip(self.states, self._matrices(gradient), strict=True):
            for side, covariance in state["covariances"].items():
                rows = matrix.T if side else matrix
                covariance.addmm_(rows, rows.T, beta=self.betas[1], alpha=1 - self.betas[1])

    def _rotated(self, vector: Tensor, *, back: bool = False) -> Tensor:
        parts = zip(self._matrices(vector), self.states, strict=True)
        return torch.cat([_rotate(matrix, state["bases"], back=back).flatten() for matrix, state in parts])


def _copy(own: dict[Any, Any], stored: dict[Any, Any]) -> None:
    for key, value in own.items():
        _copy(value, stored[key]) if isinstance(value, dict) else value.copy_(stored[key])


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
