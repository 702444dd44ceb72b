"""The encoder and the decoder that PlaNet's settings and its environment call for."""

import math

from torch import nn

from worldsweep.agents.common.decoders import (
    ConvolutionDecoder,
    Decoder,
    MixedDecoder,
    MlpDecoder,
    PatchDecoder,
)
from worldsweep.agents.common.encoders import (
    ConvolutionEncoder,
    MixedEncoder,
    PatchEncoder,
    PlanesEncoder,
    Shape,
)
from worldsweep.agents.common.mlp import ACTIVATIONS, Mlp
from worldsweep.agents.planet.settings import PlanetSettings
from worldsweep.envs.base import EnvSpec


def build_encoder(settings: PlanetSettings, spec: EnvSpec, input_shape: Shape) -> nn.Module:
    vision, activation = settings.vision, ACTIVATIONS[settings.rssm.activation]
    shape, width = _shape(spec, input_shape), vision.embedding
    if settings.encoder.target:
        encoder = settings.encoder.build(nn.Module, shape, width)
    elif spec.sight == "vectors":
        encoder = Mlp(shape[0], width, width, activation=activation)
    elif spec.sight == "grids":
        encoder = PlanesEncoder(shape, width, activation)
    else:
        kind = PatchEncoder if vision.kind == "patches" else ConvolutionEncoder
        encoder = kind(shape, width, vision.encoder_channels, vision.encoder_kernels, activation)
    if not spec.beside:
        return encoder
    return MixedEncoder(encoder, Mlp(spec.beside[1], width, width, activation=activation), shape)


def build_decoder(settings: PlanetSettings, spec: EnvSpec, state: int) -> Decoder:
    vision, activation = settings.vision, ACTIVATIONS[settings.rssm.activation]
    shape, channels, kernels = (
        _shape(spec, spec.observation_shape),
        vision.decoder_channels,
        vision.decoder_kernels,
    )
    if settings.decoder.target:
        decoder = settings.decoder.build(Decoder, state, shape)
    elif spec.sight in ("vectors", "grids"):
        decoder = MlpDecoder(state, shape, vision.embedding, activation)
    elif vision.kind == "patches":
        decoder = PatchDecoder(state, shape, vision.embedding, channels[0], kernels[0], activation)
    else:
        decoder = ConvolutionDecoder(state, shape, channels, kernels, activation)
    if not spec.beside:
        return decoder
    size, weights = spec.beside[1], settings.loss
    emphasis = weights.vector_weight / (weights.pixel_weight or 1)
    emphasis *= math.prod(shape) / size if weights.average_pixels else 1
    return MixedDecoder(decoder, MlpDecoder(state, (size,), vision.embedding, activation), shape, emphasis)


def _shape(spec: EnvSpec, shape: Shape) -> Shape:
    """Once preprocessed. Of a frame with a vector, it is the frame's."""
    return spec.beside[0] if spec.beside else (shape[2], *shape[:2]) if spec.cells else shape
