"""SOAP (Vyas et al. 2024): Adam, run in the eigenbasis of Shampoo's preconditioner."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MAX_SIDE = 256  # a longer side of a matrix is left unrotated
REFRESH = 20  # updates between refreshes of the bases


class Soap(torch.optim.Optimizer):
    """Every parameter is taken as a matrix, [outputs, everything else]. For a vector this is AdamW."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        betas: tuple[float, float],
        eps: float,
        weight_decay: float,
    ) -> None:
        super().__init__(
            parameters, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "step": 0}
        )

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            group["step"] += 1
            parameters, step, (first, second) = group["params"], group["step"], group["betas"]
            gradients = [parameter.grad.flatten(min(1, parameter.ndim - 1)) for parameter in parameters]
            states = [self.state[parameter] for parameter in parameters]
            for state, gradient in zip(states, gradients, strict=True):
                if not state:
                    state.update(_initial_state(gradient))
            means, squares, bases = (
                [state[name] for state in states] for name in ("mean", "square", "bases")
            )

            torch._foreach_lerp_(means, gradients, 1 - first)
            rotated = list(map(_rotate, gradients, bases))
            torch._foreach_lerp_(squares, torch._foreach_mul(rotated, rotated), 1 - second)
            scales = torch._foreach_sqrt(squares)
            correction = (1 - second**step) ** 0.5
            torch._foreach_add_(scales, group["eps"] * correction)
            directions = torch._foreach_div(list(map(_rotate, means, bases)), scales)
            changes = [
                _rotate(direction, basis, back=True).view_as(parameter)
                for direction, basis, parameter in zip(directions, bases, parameters, strict=True)
            ]
            torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(parameters, changes, alpha=-group["lr"] * correction / (1 - first**step))

            for state, gradient in zip(states, gradients, strict=True):
                for side, covariance in state["covariances"].items():
                    rows = gradient.T if side else gradient
                    covariance.addmm_(rows, rows.T, beta=second, alpha=1 - second)
                    if step % REFRESH == 1:
                        _refresh(state, side)


def _initial_state(gradient: Tensor) -> dict[str, Any]:
    is_matrix = gradient.ndim == 2 and min(gradient.shape) > 1
    sizes = {side: size for side, size in enumerate(gradient.shape) if is_matrix and size <= MAX_SIDE}
    return {
        "mean": torch.zeros_like(gradient),
        "square": torch.zeros_like(gradient),
        "covariances": {side: gradient.new_zeros(size, size) for side, size in sizes.items()},
        "bases": {side: torch.eye(size).to(gradient) for side, size in sizes.items()},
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
    new = torch.linalg.qr(stretched[:, order]).Q.contiguous()
    state["square"] = _rotate(state["square"], {side: (old.T @ new).square()})
    state["bases"][side] = new
