"""Which networks a set agent's settings and its environment call for."""

import math

from worldsweep.agents.sets.cells import Cells
from worldsweep.agents.sets.encoders import Encoder, RawEncoder, VectorEncoder
from worldsweep.agents.sets.imagination import Imagination
from worldsweep.agents.sets.model import WorldModel
from worldsweep.agents.sets.pixels import ConvolutionEncoder, Pixels
from worldsweep.agents.sets.settings import SetSettings
from worldsweep.agents.sets.value import ValueNetwork
from worldsweep.envs.base import EnvSpec


def shape_of_codes(spec: EnvSpec) -> tuple[int, ...]:
    return spec.observation_shape[:2] if spec.cells else spec.observation_shape[:0:-1]


def build_networks(settings: SetSettings, spec: EnvSpec) -> Imagination:
    model, features, actions = settings.model, settings.encoder.features, spec.actions.size
    cells = (
        Cells(spec.cells, settings.encoder.ignore_noise) if spec.cells else Pixels(spec.observation_shape[-1])
    )
    shape = cells.objects(shape_of_codes(spec))
    if settings.encoder.vector:
        kind = FrameVectorEncoder if spec.sight == "frames" else VectorEncoder
        encoder: Encoder = kind(cells, features, shape, settings.encoder.vector)
        shape = (1, 1)
    else:
        encoder = (Encoder if spec.cells else ConvolutionEncoder)(cells, features)
    sizes = settings.layer, encoder.features, shape, actions
    value = ValueNetwork(settings.value, *sizes) if settings.value else None
    if not model:
        return Imagination(settings.discount, actions, encoder, value, encoder, None)
    # The model draws surprising steps more often, which biases its mean reward. The likeliest atom holds,
    # but would miss the small rewards that a wider range of returns is made of.
    snaps_reward = model.discrete and settings.returns == [0, 1]
    if not spec.cells:
        # There are no kinds of cell to snap to, and the model must keep up with features that move.
        model = model.model_copy(update={"discrete": False, "every": model.every_on_frames})
    if model.bottleneck.kind != "none" and model.bottleneck.size > math.prod(shape):
        raise ValueError(
            f"agent.model.bottleneck.size is {model.bottleneck.size}, "
            f"but the world has only {math.prod(shape)} objects"
        )
    own = {"own": Encoder, "raw": RawEncoder}.get(model.encoder)
    model_encoder = own(cells, features) if own else encoder
    return Imagination(
        settings.discount, actions, encoder, value, model_encoder, WorldModel(model, *sizes), snaps_reward
    )


class FrameVectorEncoder(VectorEncoder, ConvolutionEncoder):
    """NOSET's on frames: it merges the CNN's objects."""
