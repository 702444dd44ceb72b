"""Which networks a set agent's settings and its environment call for."""

import math

from worldsweep.agents.base import Context, who_can
from worldsweep.agents.sets.cells import Cells
from worldsweep.agents.sets.encoders import CellEncoder, Encoder, RawEncoder, VectorEncoder
from worldsweep.agents.sets.model import WorldModel
from worldsweep.agents.sets.pixels import ConvolutionEncoder, FrameVectorEncoder, Pixels
from worldsweep.agents.sets.settings import EncoderSettings, SetSettings
from worldsweep.agents.sets.simulator import LearnedSimulator
from worldsweep.agents.sets.value import ValueNetwork
from worldsweep.envs.base import EnvSpec


def shape_of_codes(spec: EnvSpec) -> tuple[int, ...]:
    return spec.observation_shape[:2] if spec.cells else spec.observation_shape[:0:-1]


def build_simulator(settings: SetSettings, context: Context) -> LearnedSimulator:
    spec, device, actions = context.spec, context.compute.device, context.spec.actions.size
    cells = (
        Cells(spec.cells, settings.encoder.ignore_noise) if spec.cells else Pixels(spec.observation_shape[-1])
    )
    encoder = _encoder(settings.encoder, cells, spec).to(device)
    if settings.needs_cells and not encoder.has_cells:
        cause = "with an encoder of cells" if spec.cells else f"of grids. {who_can(spec)}"
        raise ValueError(f"it imagines whole observations, which it can only {cause}")
    shape = (1, 1) if settings.encoder.vector else cells.objects(shape_of_codes(spec))
    sizes = settings.layer, encoder.features, shape, actions
    value = ValueNetwork(settings.value, *sizes).to(device) if settings.value else None
    if not (model := settings.model):
        return LearnedSimulator(settings.discount, actions, encoder, value, encoder, None)

    if spec.cells and not encoder.has_cells and model.discrete:
        raise ValueError("its encoder's objects are not cells, so it takes no discrete latents")
    # The model draws surprising steps more often, which biases its mean reward. The likeliest atom holds,
    # but would miss the small rewards that a wider range of returns is made of.
    snaps_reward = model.discrete and settings.returns == [0, 1]
    if not spec.cells:
        # There are no kinds of cell to snap to, and the model must keep up with features that move.
        model = model.model_copy(update={"discrete": False, "every": model.every_on_frames})
    if model.bottleneck.in_use and model.bottleneck.size > math.prod(shape):
        raise ValueError(
            f"agent.model.bottleneck.size is {model.bottleneck.size}, "
            f"but the world has only {math.prod(shape)} objects"
        )
    own = {"own": CellEncoder, "raw": RawEncoder}.get(model.encoder)
    model_encoder = own(cells, settings.encoder.features).to(device) if own else encoder
    world_model = model.build(WorldModel, model, *sizes) if model.target else WorldModel(model, *sizes)
    return LearnedSimulator(
        settings.discount, actions, encoder, value, model_encoder, world_model.to(device), snaps_reward
    )


def _encoder(settings: EncoderSettings, cells: Cells, spec: EnvSpec) -> Encoder:
    if settings.target:
        return settings.build(Encoder, cells, settings.features)
    if settings.vector:
        kind = VectorEncoder if spec.cells else FrameVectorEncoder
        return kind(cells, settings.features, cells.objects(shape_of_codes(spec)), settings.vector)
    return (CellEncoder if spec.cells else ConvolutionEncoder)(cells, settings.features)
