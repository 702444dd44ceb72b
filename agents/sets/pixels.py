"""Frames for the set agents: a pixel is a cell whose code is its colour, and a CNN makes the objects."""

import math

from torch import Tensor, nn
from torch.nn import functional

from worldsweep.agents.sets.cells import Cells, Transitions
from worldsweep.agents.sets.encoders import Encoder, Merging

DROPPED_BITS = 3  # of each colour, so that a code fits the replay's two bytes
PATCH, CHANNELS = 4, 32  # of the first layer
STRIDE = 2 * PATCH  # pixels to an object's side


class Pixels(Cells):
    """Colours are too many to be kinds of object, so nothing is learned of them here."""

    def __init__(self, side: int) -> None:
        super().__init__((256 >> DROPPED_BITS,) * 3, ignore_noise=False, largest=side**2)

    def codes(self, observation: Tensor) -> Tensor:
        return super().codes(observation.transpose(-1, -3) >> DROPPED_BITS)

    def observations(self, codes: Tensor) -> Tensor:
        return super().observations(codes).transpose(-1, -3) << DROPPED_BITS

    def objects(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(math.ceil(side / STRIDE) for side in shape)

    def changed(self, steps: Transitions) -> Tensor:
        differences = (steps.obs != steps.next_obs).float()[:, None]
        return functional.max_pool2d(differences, STRIDE, ceil_mode=True).flatten(1) > 0

    def event(self, steps: Transitions) -> Tensor:
        """The action and its outcome, since hardly two changes of a picture are alike."""
        return 4 * steps.action + 2 * steps.reward.ne(0).long() + steps.terminated

    def update(self, steps: Transitions) -> None:
        return


class ConvolutionEncoder(Encoder):
    """The paper's for images: each position of the feature map is an object."""

    def __init__(self, cells: Cells, features: int) -> None:
        super().__init__(cells, features)
        self.layers = nn.Sequential(
            nn.Conv2d(3, CHANNELS, PATCH, PATCH), nn.ReLU(), nn.Conv2d(CHANNELS, features, 4, 2, padding=1)
        )
        self.norm = nn.LayerNorm(features)
        self.colours: Tensor
        self.register_buffer("colours", 4 * cells.symbols.float() / cells.sizes[0] - 2, persistent=False)

    def forward(self, codes: Tensor) -> Tensor:
        pixels = self.colours.index_select(0, codes.flatten()).unflatten(0, codes.shape).permute(0, 3, 1, 2)
        if margin := -codes.shape[1] % STRIDE:
            pixels = functional.pad(pixels, [0, margin] * 2)
        return self.norm(self.layers(pixels).permute(0, 2, 3, 1))


class FrameVectorEncoder(Merging, ConvolutionEncoder):
    """NOSET's on frames."""
