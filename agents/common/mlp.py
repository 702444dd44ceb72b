"""Multilayer perceptrons."""

from itertools import pairwise

from torch import nn

Activation = type[nn.Module]
ACTIVATIONS: dict[str, Activation] = {"relu": nn.ReLU, "silu": nn.SiLU, "mish": nn.Mish}


class Mlp(nn.Sequential):
    """Linear layers from the first of `widths` to the last, with an activation between each two."""

    def __init__(self, *widths: int, activation: Activation = nn.ReLU) -> None:
        layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
        super().__init__(*layers[:-1])
